// What the JS clients do to each server, for test_parity.py. A scenario notes what it got, and judges nothing.
import assert from "node:assert/strict";
import { apiKey, apiUrl, mount, overWebSocket, saying, texts, until } from "./support.js";
import { Client } from "@langchain/langgraph-sdk";
import { useStream as useRunStream } from "@langchain/langgraph-sdk/react";
import { useStream as useThreadStream } from "@langchain/react";

const client = new Client({ apiUrl, apiKey });
const input = { trail: [] };
const newThread = async () => (await client.threads.create()).thread_id;
const outcome = (call) => call.catch((error) => (error.status ? `HTTP ${error.status}` : error.message));

async function all(items, pick = (item) => item) {
  const found = [];
  for await (const item of items) found.push(await pick(item));
  return found;
}

const scenarios = {
  async runs(seen) {
    const id = await newThread();
    const streamMode = ["messages-tuple", "values"];
    const parts = await all(client.runs.stream(id, "agent", { input: saying("add"), streamMode }));
    seen.order = parts.map((part) => part.event).join(" ");
    seen.tokens = parts.filter((part) => part.event === "messages").map((part) => part.data[0].content);
    seen.asked = (await client.runs.wait(id, "asking", { input })).__interrupt__.map((each) => each.value);
    seen.resumed = await client.runs.wait(id, "asking", { command: { resume: "a" } });
    seen.failed = await outcome(client.runs.wait(null, "steps", { input: { trail: ["fail"] } }));
    const run = await client.runs.create(await newThread(), "steps", { input });
    seen.joined = await client.runs.join(run.thread_id, run.run_id);
    seen.listed = await client.runs.list(run.thread_id, { select: ["status"] });
  },

  async threads(seen) {
    const id = await newThread();
    await client.runs.wait(id, "steps", { input, interruptBefore: ["second"] });
    await client.threads.updateState(id, { values: { trail: ["edit"] } });
    const history = await client.threads.getHistory(id);
    seen.history = history.map(({ values, next }) => ({ values, next }));
    seen.earlier = (await client.threads.getState(id, history[1].checkpoint)).values;
    seen.patch = await outcome(client.threads.patchState(id, { topic: "js" }).then(() => "patched"));
    seen.found = await client.threads.search({ ids: [id], select: ["values"] });
    await client.threads.delete(id);
    seen.gone = await outcome(client.threads.get(id));
  },

  async resources(seen) {
    const { assistant_id } = await client.assistants.create({ graphId: "steps", context: { word: "js" } });
    seen.assistant = await client.runs.wait(null, assistant_id, { input });
    const cron = await client.crons.create(assistant_id, { schedule: "0 0 1 1 *", input });
    seen.crons = await client.crons.search({ assistantId: assistant_id, select: ["schedule"] });
    await client.crons.delete(cron.cron_id);
    await client.store.putItem([assistant_id], "key", { n: 1 });
    seen.item = (await client.store.getItem([assistant_id], "key")).value;
    seen.missing = await outcome(client.store.getItem([assistant_id], "other"));
  },
};

// agent-chat-ui answers a request for approval with an empty input and one of these commands.
const deciding = (decision) => ({ resume: { decisions: [decision] } });
for (const [name, command] of Object.entries({
  approve: deciding({ type: "approve" }),
  edit: deciding({ type: "edit", edited_action: { name: "add", args: { a: 20, b: 3 } } }),
  reject: deciding({ type: "reject", message: "No." }),
  resolve: { goto: "__end__" },
})) {
  scenarios[name] = async (seen, t) => {
    const view = mount(t, useRunStream, { assistantId: "reviewed", fetchStateHistory: true });
    await view.stream.submit(saying("add"), { streamMode: ["values"], streamSubgraphs: true, streamResumable: true });
    await until(() => assert.ok(view.stream.interrupt && !view.stream.isLoading && view.stream.history.length));
    seen.asked = view.stream.interrupt.value;
    await view.stream.submit({}, { command });
    await until(() => assert.ok(!view.stream.isLoading));
    seen.error = view.stream.error?.message ?? null;
    const { values, next } = await client.threads.getState(view.threadId);
    Object.assign(seen, { messages: texts(values.messages), next });
  };
}

for (const [name, options] of Object.entries({ sse: { apiKey }, websocket: overWebSocket })) {
  async function following(assistantId, given, read) {
    const thread = new Client({ apiUrl, apiKey: options.apiKey }).threads.stream({ assistantId, ...options });
    try {
      return (await Promise.all([thread.run.start({ input: given }), read(thread)]))[1];
    } finally {
      await thread.close();
    }
  }

  scenarios[`thread_client_${name}`] = async (seen) => {
    const tokens = (thread) => all(thread.messages, (message) => all(message.text));
    [seen.tokens, seen.canned, seen.calls, seen.output, seen.total, seen.progress] = await Promise.all([
      following("chat_by_events", saying("one two"), tokens),
      following("canned", saying("one"), tokens),
      following("agent", saying("add"), (thread) => all(thread.toolCalls, (call) => [call.name, call.input])),
      following("steps", input, (thread) => thread.output),
      following("steps", input, (thread) => all(thread.extensions.total)),
      following("steps", input, async (thread) => {
        for await (const event of await thread.subscribe({ channels: ["custom:progress"] })) return event.params.data;
      }),
    ]);
  };

  scenarios[`hook_${name}`] = async (seen, t) => {
    const view = mount(t, useThreadStream, { assistantId: "reviewed", ...options });
    await view.stream.submit(saying("add"));
    await until(() => assert.ok(view.stream.interrupt));
    seen.asked = view.stream.interrupt.value;
    await view.stream.respond({ decisions: [{ type: "approve" }] });
    await until(() => assert.ok(view.stream.messages.length === 4 && !view.stream.isLoading));
    seen.messages = view.stream.messages.map((message) => [message.type, message.text]);
  };
}

const results = {};
await Promise.all(
  Object.entries(scenarios).map(async ([name, play]) => {
    const cleanups = [];
    await play((results[name] = {}), { after: (cleanup) => cleanups.push(cleanup) });
    for (const cleanup of cleanups) cleanup();
  }),
);
process.stdout.write(JSON.stringify(results), () => process.exit(0));
