import { vi } from "vitest";

/** As after a reload in a browser set to `language`, for the modules that are imported next. */
export function reloadIn(language: string) {
  vi.spyOn(navigator, "language", "get").mockReturnValue(language);
  vi.resetModules();
}
