import { expect, test, vi } from "vitest";
import { reloadIn } from "~/testing/browser";
import { AREAS, zh } from "./zh";

const SOURCES = Object.values(
  import.meta.glob<string>(["../**/*.{ts,tsx}", "!../**/*.test.*", "!./zh/*"], {
    query: "?raw",
    import: "default",
    eager: true,
  }),
).join("\n");

function load(language: string) {
  reloadIn(language);
  return import("./i18n");
}

test.each([
  ["zh-TW", "zh-CN", "取消"],
  ["en-GB", "en-GB", "Cancel"],
  ["de-DE", "en", "Cancel"],
])("a browser set to %s gets %s", async (browser, expected, cancel) => {
  const { locale, t } = await load(browser);
  expect([locale, t("Cancel")]).toEqual([expected, cancel]);
});

test("a chosen language counts for more than the browser's after the reload", async () => {
  const reload = vi.spyOn(location, "reload").mockImplementation(() => {});
  (await load("en-US")).setLanguage("zh");
  expect(reload).toHaveBeenCalledOnce();
  expect((await load("en-US")).t("Delete “{name}”?", { name: "notes" })).toBe("删除“notes”？");
});

test.each([0, "", "$& {name}"])("a slot takes %j as it is", async (name) => {
  const { t } = await load("en-US");
  expect(t("Delete “{name}”?", { name })).toBe(`Delete “${name}”?`);
});

// That each phrase given to `t` is among these is for the compiler to check.
test("every phrase has a Chinese text, with the same slots", () => {
  const slotsIn = (text: string) => String(text.match(/\{\w+\}/g)?.sort());
  const faulty = Object.entries(zh).filter(
    ([phrase, text]) => !text.trim() || slotsIn(phrase) !== slotsIn(text),
  );
  expect(faulty).toEqual([]);
});

test("every phrase is in use", () => {
  const isUsed = (phrase: string) =>
    SOURCES.includes(JSON.stringify(phrase)) || SOURCES.includes(`'${phrase}'`);
  expect(Object.keys(zh).filter((phrase) => !isUsed(phrase))).toEqual([]);
});

test("no phrase is translated twice", () => {
  const phrases = AREAS.flatMap(Object.keys);
  expect(phrases.filter((phrase, index) => phrases.indexOf(phrase) !== index)).toEqual([]);
});
