import { expect, test } from "vitest";
import { describe } from "./tools";

test.each<[string, Record<string, unknown>, string, string]>([
  ["bash", { command: "ls -l" }, "Run a command", "ls -l"],
  ["bash", { command: "ls -l", description: "See what is there" }, "Run a command", "See what is there"],
  ["read_file", { path: "/mnt/user-data/uploads/q1/sales.csv", description: "Look" }, "Read", "q1/sales.csv"],
  ["read_file", { path: "/mnt/skills/charts/SKILL.md" }, "Read", "/mnt/skills/charts/SKILL.md"],
  ["ls", { path: "/mnt/user-data/outputs/" }, "List a folder", "/mnt/user-data/outputs/"],
  ["view_image", { image_path: "/mnt/user-data/outputs/chart.png" }, "Look at an image", "chart.png"],
  ["write_file", {}, "Write", ""],
  ["web_search", { query: ["a", "b"] }, "Search the web", ""],
  ["github_create_issue", { title: "A fault" }, "github_create_issue", ""],
  ["constructor", {}, "constructor", ""],
  ["call_tool", { name: "github_create_issue", arguments: {} }, "github_create_issue", ""],
  ["call_tool", {}, "call_tool", ""],
])("%s with %j is named in a line", (name, args, label, detail) => {
  expect(describe({ name, args })).toMatchObject({ label, detail });
});

test("a long argument is cut short", () => {
  expect(describe({ name: "task", args: { prompt: "Research this. ".repeat(100) } }).detail).toHaveLength(
    200,
  );
});
