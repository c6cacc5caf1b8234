import { expect, test } from "vitest";
import { ai, human } from "~/testing/samples";
import { argumentText, attachmentsOf, type Message, reasoningOf, textOf } from "./messages";

test.each<[string, Message["content"]]>([
  ["a string", "It is 42."],
  ["strings and blocks", ["It is ", { type: "text", text: "42." }]],
  [
    "blocks among others",
    [{ type: "thinking", thinking: "6 × 7" }, { type: "text", text: "It is 42." }, { type: "tool_use" }],
  ],
  ["blocks of which one has only begun", [{ type: "text", text: "It is 42." }, { type: "text" }]],
])("the text is read from %s", (_, content) => {
  expect(textOf(ai("a1", content))).toBe("It is 42.");
});

test.each<[string, Partial<Message>]>([
  ["DeepSeek's field", { additional_kwargs: { reasoning_content: "Add.\n\nCheck." } }],
  ["Anthropic's block", { content: [{ type: "thinking", thinking: "Add.\n\nCheck." }, "42"] }],
  ["LangChain's block", { content: [{ type: "reasoning", reasoning: "Add.\n\nCheck." }, "42"] }],
  ["OpenAI's summary", { content: [{ type: "reasoning", summary: [{ text: "Add." }, { text: "Check." }] }] }],
])("reasoning is read from %s", (_, fields) => {
  expect(reasoningOf({ ...ai("a1", "42"), ...fields })).toBe("Add.\n\nCheck.");
});

test("reasoning that comes both in the field and in a block is read once", () => {
  const message = ai("a1", [{ type: "reasoning", reasoning: "Add." }]);
  expect(reasoningOf({ ...message, additional_kwargs: { reasoning_content: "Add." } })).toBe("Add.");
});

test("a plain answer has no reasoning", () => {
  expect(reasoningOf(ai("a1", "42"))).toBe("");
});

test("whatever another client put among the attachments, only files are taken", () => {
  const attached = (files: unknown) =>
    attachmentsOf(human("q1", "", { additional_kwargs: { files } } as Message));
  const file = { filename: "sales.csv", size: 120 };
  expect(attached([file, null, "notes.txt", { filename: 7 }])).toEqual([file]);
  expect(attached("sales.csv")).toEqual([]);
  expect(attachmentsOf(human("q1", "Hello"))).toEqual([]);
});

test("an argument is shown as it is if it is text, and otherwise as JSON", () => {
  expect(argumentText('echo "hi"\nls')).toBe('echo "hi"\nls');
  expect(argumentText({ lines: 5 })).toBe('{\n  "lines": 5\n}');
});
