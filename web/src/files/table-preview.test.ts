import { expect, test } from "vitest";
import { firstRows } from "./table-preview";

test.each(["\n", "\n\n", "\r\n\r\n", "\r\r\n"])("rows that end in %j all count", (ending) => {
  const text = Array.from({ length: 400 }, (_, row) => `${row};x${ending}`).join("");
  expect(firstRows(text, 502).map(([first]) => Number(first))).toEqual([...Array(400).keys()]);
  expect(firstRows(text, 300)).toHaveLength(300);
});
