import { expect, test, vi } from "vitest";
import type { Message } from "./messages";

async function load() {
  vi.resetModules();
  return import("./draft");
}

async function failedToSend(threadId: string) {
  const module = await load();
  const sent: Message[] = [];
  const refuse = async (message: Message) => {
    sent.push(message);
    throw new Error();
  };
  const draft = module.draftOf(threadId);
  draft.set({ text: "Hello", files: [{ filename: "a.txt", size: 1 }] });
  await module.sendDraft(threadId, refuse);
  return { ...module, draft, sent, refuse };
}

test("a message that came back keeps its id until it is changed", async () => {
  const { sendDraft, draft, sent, refuse } = await failedToSend("t1");
  await sendDraft("t1", refuse);
  draft.set({ ...draft.get(), text: "Hello there" });
  await sendDraft("t1", refuse);
  expect(sent.map(({ id }) => id === sent[0]?.id)).toEqual([true, true, false]);
});

test.each([
  ["Hello", ""],
  ["Hello\nAnd more", "And more"],
  ["Hello, you", "Hello, you"],
])("of %j, %j stays in the box once the server turns out to have the message", async (typed, left) => {
  const { confirm, draft, sent } = await failedToSend(`t-${left.length}`);
  draft.set({ ...draft.get(), text: typed });
  confirm(`t-${left.length}`, new Set([sent[0]?.id]));
  expect(draft.get()).toMatchObject({ text: left, files: [] });
});

test("what was on its way is back in the box after a reload, in its order", async () => {
  const { draftOf, sendDraft } = await load();
  for (const text of ["One", "Two"]) {
    draftOf("t2").set({ ...draftOf("t2").get(), text });
    sendDraft("t2", () => new Promise(() => {}));
  }
  expect(draftOf("t2").get().text).toBe("");
  expect((await load()).draftOf("t2").get().text).toBe("One\nTwo");
});
