import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@langchain/langgraph-sdk";
import { apiKey, apiUrl, cues, long, resumeModel, saying, texts } from "./support.js";

const client = new Client({ apiUrl, apiKey });
const newThread = async () => (await client.threads.create()).thread_id;
const streamMode = ["messages-tuple"];

async function read(stream, upTo) {
  const seen = { text: "" };
  for await (const part of stream) {
    seen.lastId = part.id;
    seen.runId ??= part.data?.run_id;
    if (part.event === "messages") seen.text += part.data[0].content;
    if (upTo && seen.text.includes(upTo)) break;
  }
  return seen;
}

test("streams, leaves, and rejoins with nothing lost or doubled", async () => {
  const id = await newThread();
  const head = await read(client.runs.stream(id, "lead_agent", { input: saying(cues.resumed), streamMode }), "w2");
  await resumeModel(cues.resumed);
  const rest = await read(client.runs.joinStream(id, head.runId, { lastEventId: head.lastId, streamMode }));
  assert.equal(head.text + rest.text, long);
  assert.equal((await read(client.runs.joinStream(null, head.runId, { lastEventId: "-1" }))).text, long);
});

test("stops a run and keeps what was said", async () => {
  const id = await newThread();
  const { runId } = await read(client.runs.stream(id, "lead_agent", { input: saying(cues.stuck), streamMode }), "w2");
  await client.runs.cancel(id, runId, true);
  assert.equal(texts((await client.threads.getState(id)).values.messages)[1], "w0 w1 w2 ");
});

test("resumes an interrupt, then edits and branches", async () => {
  const id = await newThread();
  const paused = await client.runs.wait(id, "asking", { input: { trail: [] } });
  assert.equal(paused.__interrupt__[0].value, "Which?");
  assert.deepEqual(await client.runs.wait(id, "asking", { command: { resume: "a" } }), { trail: ["answer: a"] });
  const { checkpoint } = (await client.threads.getHistory(id)).at(-1);
  const edited = await client.runs.wait(id, "asking", { input: { trail: ["edit"] }, checkpoint });
  assert.deepEqual(edited.trail, ["edit"]);
});

test("every run option is taken, and a failure is thrown", async () => {
  const options = {
    metadata: { a: 1 },
    config: { tags: ["t"], recursion_limit: 9, configurable: { b: 2 } },
    context: { c: 3 },
    durability: "sync",
    multitaskStrategy: "enqueue",
    ifNotExists: "create",
    onDisconnect: "cancel",
    onCompletion: "keep",
    afterSeconds: 0,
    interruptBefore: ["second"],
    interruptAfter: [],
  };
  const values = await client.runs.wait(crypto.randomUUID(), "steps", { input: { trail: [] }, ...options });
  assert.deepEqual(values.trail, ["first"]);
  await assert.rejects(client.runs.wait(null, "steps", { input: { trail: ["fail"] } }), /told to fail/);
});

test("batches, metadata, crons, the store and assistants", async () => {
  const [run] = await client.runs.createBatch([
    { assistantId: "steps", input: { trail: [] }, onCompletion: "keep", streamMode: ["values"] },
  ]);
  await client.runs.join(run.thread_id, run.run_id);
  await client.threads.patchState(run.thread_id, { topic: "js" });
  const copy = await client.threads.copy(run.thread_id);
  assert.deepEqual([copy.metadata.topic, copy.values.trail], ["js", ["first", "second"]]);

  const cron = await client.crons.create("steps", { schedule: "0 0 1 1 *", input: { trail: [] } });
  assert.equal((await client.crons.update(cron.cron_id, { enabled: false })).enabled, false);
  await client.crons.delete(cron.cron_id);

  await client.store.putItem(["a", "b"], "key", { n: 1 });
  assert.deepEqual((await client.store.getItem(["a", "b"], "key")).value, { n: 1 });
  await client.store.deleteItem(["a", "b"], "key");
  assert.deepEqual((await client.store.searchItems(["a"])).items, []);

  const { assistant_id } = await client.assistants.create({ graphId: "echo", context: { prefix: "js" } });
  assert.equal(texts((await client.runs.wait(null, assistant_id, { input: saying("hi") })).messages)[1], "js: hi");
});
