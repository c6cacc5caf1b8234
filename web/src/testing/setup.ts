import { afterAll, beforeEach, vi } from "vitest";
import { serve } from "./server";

beforeEach(() => {
  localStorage.clear();
  sessionStorage.clear();
  serve({});
});

// Files share a process, and modules hold the language and what is stored.
afterAll(() => {
  vi.restoreAllMocks();
  vi.resetModules();
  localStorage.clear();
  sessionStorage.clear();
});
