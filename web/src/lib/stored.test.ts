import { expect, test, vi } from "vitest";
import { stored } from "./stored";

test("a value outlives a reload, even a false one", () => {
  stored("localStorage", "sidebar", true).set(false);
  expect(stored("localStorage", "sidebar", true).get()).toBe(false);
  expect(stored("sessionStorage", "sidebar", true).get()).toBe(true);
});

test("a spoiled value gives way to the initial one", () => {
  localStorage.setItem("sika:theme", "{dark");
  expect(stored("localStorage", "theme", "system").get()).toBe("system");
});

test("where storage is blocked, a value lasts until the reload", () => {
  vi.spyOn(window, "localStorage", "get").mockImplementation(() => {
    throw new DOMException("Access is denied.", "SecurityError");
  });
  const theme = stored("localStorage", "theme", "system");
  theme.set("dark");
  expect(theme.get()).toBe("dark");
  expect(stored("localStorage", "theme", "system").get()).toBe("system");
});

test("a listener hears of changes until it leaves", () => {
  const theme = stored("localStorage", "theme", "system");
  const heard: string[] = [];
  const leave = theme.subscribe(() => heard.push(theme.get()));
  theme.set("dark");
  leave();
  theme.set("light");
  expect(heard).toEqual(["dark"]);
});
