// The `useStream` of @langchain/langgraph-sdk/react.
import assert from "node:assert/strict";
import { test } from "node:test";
import { cues, long, mount, resumeModel, saying, texts, until } from "./support.js";
import { useStream } from "@langchain/langgraph-sdk/react";

const options = { reconnectOnMount: true, fetchStateHistory: true };
const shows = (view, expected, isLoading = false) =>
  until(() => assert.deepEqual([texts(view.stream.messages), view.stream.isLoading], [expected, isLoading]));

async function begun(t, cue) {
  const view = mount(t, useStream, options);
  await shows(view, []);
  void view.stream.submit(saying(cue));
  await shows(view, [cue, "w0 w1 w2 "], true);
  return view;
}

test("streams, and rejoins after a reload", async (t) => {
  const before = await begun(t, cues.resumed);
  before.unmount();
  const view = mount(t, useStream, { ...options, threadId: before.threadId });
  await shows(view, [cues.resumed, "w0 w1 w2 "], true);
  await resumeModel(cues.resumed);
  await shows(view, [cues.resumed, long]);
});

test("stops, and goes on with another message", async (t) => {
  const view = await begun(t, cues.stuck);
  await view.stream.stop();
  await until(async () => assert.equal((await view.stream.client.threads.get(view.threadId)).status, "idle"));
  await view.stream.submit(saying(cues.one));
  await shows(view, [cues.stuck, "w0 w1 w2 ", cues.one, "One."]);
});

test("shows an interrupt and resumes it", async (t) => {
  const view = mount(t, useStream, options);
  await view.stream.submit(saying(cues.asking));
  await until(() => assert.equal(view.stream.interrupt?.value, "Which?"));
  await view.stream.submit(null, { command: { resume: "this" } });
  await shows(view, [cues.asking, "", "answer: this", "Done."]);
  assert.equal(view.stream.interrupt, undefined);
});

test("edits a message, and switches between the branches", async (t) => {
  const view = mount(t, useStream, options);
  await view.stream.submit(saying(cues.one));
  await shows(view, [cues.one, "One."]);
  await view.stream.submit(saying(cues.two));
  await shows(view, [cues.one, "One.", cues.two, "Two."]);
  const metadata = () => view.stream.getMessagesMetadata(view.stream.messages[2]);
  await view.stream.submit(saying(cues.one), { checkpoint: metadata().firstSeenState.parent_checkpoint });
  await shows(view, [cues.one, "One.", cues.one, "One."]);
  await until(() => assert.equal(metadata().branchOptions?.length, 2));
  view.stream.setBranch(metadata().branchOptions.find((branch) => branch !== metadata().branch));
  await shows(view, [cues.one, "One.", cues.two, "Two."]);
});
