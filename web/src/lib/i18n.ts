import { stored } from "./stored";
import { zh } from "./zh";

/** A phrase is its own English text. One with no translation does not compile. */
export type Phrase = keyof typeof zh;
export type Language = "en" | "zh";

const chosen = stored<Language>(
  "localStorage",
  "language",
  navigator.language.startsWith("zh") ? "zh" : "en",
);

export const LANGUAGES: Record<Language, string> = { en: "English", zh: "简体中文" };
export const language = chosen.get();
export const locale = language === "zh" ? "zh-CN" : navigator.language.startsWith("en-GB") ? "en-GB" : "en";

/** Reloads the page, which keeps drafts and rejoins an answer. So a phrase can be looked up anywhere, once. */
export function setLanguage(next: Language) {
  chosen.set(next);
  location.reload();
}

export function t(phrase: Phrase, slots: Record<string, string | number> = {}): string {
  const text: string = language === "zh" ? zh[phrase] : phrase;
  return text.replace(/\{(\w+)\}/g, (slot, name) => String(slots[name] ?? slot));
}

/** Puts sentences one after another. Chinese has no space between them. */
export function sentences(...parts: (string | false | undefined)[]) {
  return parts.filter(Boolean).join(language === "zh" ? "" : " ");
}
