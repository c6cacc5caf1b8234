import { t } from "./i18n";
import { stored } from "./stored";

export type Theme = "system" | "light" | "dark";

export const THEMES: Record<Theme, string> = { system: t("System"), light: t("Light"), dark: t("Dark") };
export const theme = stored<Theme>("localStorage", "theme", "system");

export function followTheme() {
  const apply = () => document.documentElement.setAttribute("data-theme", theme.get());
  apply();
  theme.subscribe(apply);
}
