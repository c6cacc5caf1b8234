import { expect, test, vi } from "vitest";
import { ai, human, result, thread, transcript } from "~/testing/samples";
import { pagesOf, serve } from "~/testing/server";
import { exportThread } from "./export";
import type { Message } from "./messages";
import { openingOf, type Thread } from "./threads";

async function exported(of: Thread, ...messages: Message[]) {
  serve({ "GET /api/threads/t1/messages/page": pagesOf(transcript(...messages)) });
  const address = vi.spyOn(URL, "createObjectURL").mockReturnValue("blob:export");
  const click = vi.spyOn(HTMLAnchorElement.prototype, "click").mockImplementation(() => {});
  await exportThread(of);
  const [link, content] = [
    click.mock.contexts.at(-1) as HTMLAnchorElement,
    address.mock.lastCall?.[0] as Blob,
  ];
  return { name: link.download, text: await content.text() };
}

test("a chat is saved as Markdown, without reasoning and tool calls", async () => {
  const ask = { id: "c1", name: "ask_clarification", args: { question: "Which regions?" } };
  const bash = { id: "c2", name: "bash", args: { command: "python report.py" } };
  const present = {
    id: "c3",
    name: "present_files",
    args: { filepaths: ["/mnt/user-data/outputs/report.pdf"] },
  };
  const saved = await exported(
    thread(),
    human("q1", "Make a report.", { additional_kwargs: { files: [{ filename: "sales.csv", size: 120 }] } }),
    ai("a1", [{ type: "thinking", thinking: "That is vague." }], ask),
    result(ask, "The user answered: North\nSouth"),
    ai("a2", "", bash, present),
    result(bash, "ok"),
    result(present, "The user now has 1 file(s)."),
    ai("a3", "Here it is."),
  );
  expect(saved.name).toBe("Quarterly sales.md");
  expect(saved.text.split("\n\n")).toEqual([
    "# Quarterly sales",
    "## You",
    "Make a report.",
    "- `sales.csv`",
    "## Sika",
    "Which regions?",
    "> North\n> South",
    "- `report.pdf`",
    "Here it is.\n",
  ]);
});

test("an answer with nothing to read has no heading", async () => {
  const { text } = await exported(
    thread(),
    human("q1", "Hello"),
    ai("a1", "", { id: "c1", name: "ls", args: {} }),
  );
  expect(text).toBe("# Quarterly sales\n\n## You\n\nHello\n");
});

test("a long chat is saved whole", async () => {
  const questions = Array.from({ length: 250 }, (_, index) => human(`q${index}`, `Question ${index}`));
  const { text } = await exported(thread(), ...questions);
  expect(text.match(/Question \d+/g)).toEqual(questions.map(({ content }) => content));
});

test("a chat with no title goes by how it began, if that is known", async () => {
  expect((await exported(thread({ title: null }))).name).toBe("New chat.md");
  openingOf("t1").set("Make a report");
  expect((await exported(thread({ title: null }))).name).toBe("Make a report.md");
});
