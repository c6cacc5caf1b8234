import { expect, test } from "vitest";
import { reloadIn } from "~/testing/browser";
import { formatBytes, formatSeconds } from "./format";

test.each([
  [0, "0 B"],
  [1023, "1023 B"],
  [1024, "1 KB"],
  [150_000, "146 KB"],
  [1024 ** 2 - 1, "1 MB"],
  [1_600_000, "1.5 MB"],
  [50 * 1024 ** 2, "50 MB"],
])("%i bytes are %s", (bytes, text) => {
  expect(formatBytes(bytes)).toBe(text);
});

test.each([
  [0.26, "0.3s"],
  [89, "89s"],
  [90, "1.5m"],
  [600, "10m"],
])("%d seconds are %s", (seconds, text) => {
  expect(formatSeconds(seconds)).toBe(text);
});

test.each([
  ["en-US", /^1\.2M$/, "Mar 5, 2026", /^Mar 5.* 2:07\sPM$/],
  ["en-GB", /^1\.2m$/i, "5 Mar 2026", /^5 Mar.* 14:07$/],
  ["zh-CN", /^123\.5万$/, "2026年3月5日", /^3月5日 14:07$/],
])("numbers and dates follow %s", async (language, short, date, moment) => {
  reloadIn(language);
  const { formatDate, formatMoment, formatNumber, formatShort } = await import("./format");
  expect(formatNumber(1_234_567)).toBe("1,234,567");
  expect(formatShort(1_234_567)).toMatch(short);
  expect(formatDate("2026-03-05T14:07:00Z")).toBe(date);
  expect(formatMoment("2026-03-05T14:07:00Z")).toMatch(moment);
});
