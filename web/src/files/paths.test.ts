import { expect, test } from "vitest";
import { fileUrl, folderOf, kindOf, nameOf, OUTPUTS, presentedPath, resolvePath, uploadPath } from "./paths";

test.each([
  ["chart.png", "/mnt/user-data/outputs/chart.png"],
  ["./img//chart.png", "/mnt/user-data/outputs/img/chart.png"],
  ["../uploads/sales.csv", "/mnt/user-data/uploads/sales.csv"],
  ["/mnt/user-data/workspace/a.py", "/mnt/user-data/workspace/a.py"],
  ["sandbox:/mnt/user-data/outputs/a.pdf", "/mnt/user-data/outputs/a.pdf"],
  ["file:///mnt/user-data/outputs/a.pdf", "/mnt/user-data/outputs/a.pdf"],
  ["%E6%8A%A5%E5%91%8A%20v2.md", "/mnt/user-data/outputs/报告 v2.md"],
  ["100%.txt", "/mnt/user-data/outputs/100%.txt"],
])("the link %s names the file %s", (link, path) => {
  expect(resolvePath(link, OUTPUTS)).toBe(path);
});

test.each([
  "",
  "#summary",
  "https://example.com/a.png",
  "//example.com/a.png",
  "mailto:ada@example.com",
  "data:image/png;base64,AAAA",
  "/settings/models",
  "../../skills/a.md",
  "%2e%2e/%2e%2e/skills/a.md",
  "/mnt/user-data-other/a.md",
])("the link %j names no file of the thread", (link) => {
  expect(resolvePath(link, OUTPUTS)).toBeUndefined();
});

test("a tool's relative path begins in the workspace", () => {
  expect(presentedPath("../outputs/a.pdf")).toBe("/mnt/user-data/outputs/a.pdf");
  expect(presentedPath("/mnt/user-data/outputs/a.pdf")).toBe("/mnt/user-data/outputs/a.pdf");
});

test("a file's URL escapes its name, and stays among the thread's files", () => {
  expect(fileUrl({ threadId: "t1" }, uploadPath("Q&A #1?.txt"))).toBe(
    "/api/threads/t1/artifacts/mnt/user-data/uploads/Q%26A%20%231%3F.txt",
  );
  expect(fileUrl({ threadId: "t1" }, "/../../state")).toBe("/api/threads/t1/artifacts/state");
});

test("a path is a folder and a name", () => {
  const path = `${OUTPUTS}/site/index.html`;
  expect([folderOf(path), nameOf(path)]).toEqual([`${OUTPUTS}/site`, "index.html"]);
});

test.each([
  ["photo.JPG", "image"],
  ["report.v2.md", "markdown"],
  ["sales.tsv", "table"],
  ["sales.xlsx", "sheet"],
  ["backup.tar.gz", "binary"],
  ["main.py", "text"],
  ["pdf", "text"],
  ["site.html/README", "text"],
])("%s is shown as %s", (name, kind) => {
  expect(kindOf(`${OUTPUTS}/${name}`)).toBe(kind);
});
