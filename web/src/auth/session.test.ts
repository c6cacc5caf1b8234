import { expect, test } from "vitest";
import { nextPath } from "./session";

test.each([
  "/runs",
  "/projects/p1",
  "/share/5e1f",
  "/settings/models",
  "/chat/0b9f6c1e-52d4-4c57-8a31-7e0d2f9b6a44",
])("logging in leads back to %s", (next) => {
  expect(nextPath(new URLSearchParams({ next }))).toBe(next);
});

test.each(["", "https://example.com/chat", "//example.com", "/chat/../api/models", "/login"])(
  "logging in leads home in place of %j",
  (next) => {
    expect(nextPath(new URLSearchParams({ next }))).toBe("/");
  },
);
