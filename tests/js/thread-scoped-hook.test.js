// The `useStream` of @langchain/react.
import assert from "node:assert/strict";
import { test } from "node:test";
import { cues, long, mount, resumeModel, saying, until } from "./support.js";
import { useMessageMetadata, useStream } from "@langchain/react";

const shows = (view, expected, isLoading = false) =>
  until(() =>
    assert.deepEqual([view.stream.messages.map((m) => m.text), view.stream.isLoading], [expected, isLoading]),
  );

async function begun(t, cue) {
  const view = mount(t, useStream);
  void view.stream.submit(saying(cue));
  await shows(view, [cue, "w0 w1 w2 "], true);
  return view;
}

test("streams, and rejoins after a reload", async (t) => {
  const before = await begun(t, cues.resumed);
  before.unmount();
  const view = mount(t, useStream, { threadId: before.threadId });
  await shows(view, [cues.resumed, "w0 w1 w2 "], true);
  await resumeModel(cues.resumed);
  await shows(view, [cues.resumed, long]);
});

test("stops, and goes on at once with another message", async (t) => {
  const view = await begun(t, cues.stuck);
  await view.stream.stop();
  await view.stream.submit(saying(cues.one));
  await shows(view, [cues.stuck, "w0 w1 w2 ", cues.one, "One."]);
});

test("shows an interrupt, also after a reload, and resumes it", async (t) => {
  const before = mount(t, useStream);
  await before.stream.submit(saying(cues.asking));
  await until(() => assert.equal(before.stream.interrupt?.value, "Which?"));
  before.unmount();
  const view = mount(t, useStream, { threadId: before.threadId });
  await until(() => assert.equal(view.stream.interrupt?.value, "Which?"));
  await until(() => assert.equal(view.stream.getThread().interrupts.length, 1));
  await view.stream.respond("this");
  await shows(view, [cues.asking, "", "answer: this", "Done."]);
  assert.equal(view.stream.interrupt, undefined);
});

test("follows a tool call", async (t) => {
  const view = mount(t, useStream, { assistantId: "agent" });
  await view.stream.submit(saying(cues.adding));
  await shows(view, [cues.adding, "", "5", "Done."]);
  const [call] = view.stream.toolCalls;
  assert.deepEqual([call.name, call.input, call.status], ["add", { a: 2, b: 3 }, "finished"]);
});

test("regenerates an answer and edits a message, by forking", async (t) => {
  const view = mount(t, (options) => {
    const stream = useStream(options);
    return { ...stream, last: useMessageMetadata(stream, stream.messages.at(-1)?.id) };
  });
  await view.stream.submit(saying(cues.one));
  const { checkpoint } = await view.stream.client.threads.getState(view.threadId);
  await view.stream.submit(saying(cues.two));
  await shows(view, [cues.one, "One.", cues.two, "Two."]);

  const replaced = view.stream.messages[3].id;
  await view.stream.submit(null, { forkFrom: view.stream.last.parentCheckpointId });
  await until(() => assert.notEqual(view.stream.messages[3].id, replaced));
  await shows(view, [cues.one, "One.", cues.two, "Two."]);

  await view.stream.submit(saying(cues.one), { forkFrom: checkpoint.checkpoint_id });
  await shows(view, [cues.one, "One.", cues.one, "One."]);
});

test("shows a failed run's error", async (t) => {
  const view = mount(t, useStream, { assistantId: "steps" });
  await view.stream.submit({ trail: ["fail"] });
  await until(() => assert.match(String(view.stream.error), /told to fail/));
});

test("drops a broken answer when the model is asked again", async (t) => {
  const view = mount(t, useStream);
  await view.stream.submit(saying(cues.retried));
  await shows(view, [cues.retried, "Again."]);
});
