import { describe, expect, test } from "vitest";
import { ai, human, thread, transcript } from "~/testing/samples";
import { pagesOf, serve } from "~/testing/server";
import type { Entry } from "./messages";
import { readAfter, readBefore, readSnapshot } from "./snapshot";

/** A transcript whose turns have these numbers of replies. */
function withReplies(...counts: number[]) {
  return transcript(
    ...counts.flatMap((count, turn) => [
      human(`q${turn}`, "Go on"),
      ...Array.from({ length: count }, (_, reply) => ai(`a${turn}-${reply}`, "Working")),
    ]),
  );
}

const run = { run_id: "run-1", status: "success" };

function serveThread(entries: Entry[], state: object = { values: {}, next: [], checkpoint: {} }) {
  return serve({
    "GET /api/threads/t1/messages/page": pagesOf(entries),
    "GET /api/threads/t1/runs": () => [run],
    "GET /api/threads/t1/state": () => state,
    "POST /api/threads/search": () => [thread()],
  });
}

describe("readBefore", () => {
  test("gives only whole turns, and the rest when asked again", async () => {
    const entries = withReplies(29, 29);
    serveThread(entries);
    const latest = await readBefore("t1");
    expect(latest).toEqual(entries.slice(30));
    expect(await readBefore("t1", latest[0]?.seq)).toEqual(entries.slice(0, 30));
  });

  test("reads back to the question of a turn that is longer than a page", async () => {
    const entries = withReplies(59, 100);
    serveThread(entries);
    expect(await readBefore("t1")).toEqual(entries.slice(60));
  });
});

test("readAfter reads to the end, however many pages that takes", async () => {
  const entries = withReplies(150, 150, 150);
  serveThread(entries);
  expect(await readAfter("t1", 10)).toEqual(entries.slice(10));
});

describe("readSnapshot", () => {
  test("gathers the thread, its latest run and its state", async () => {
    const entries = withReplies(1);
    const values = {
      todos: [{ content: "Sum up", status: "pending" }],
    };
    serveThread(entries, { values, next: ["model"], checkpoint: { checkpoint_id: "k3" } });
    expect(await readSnapshot("t1", [])).toEqual({
      thread: thread(),
      run,
      entries,
      ...values,
      checkpointId: "k3",
      canContinue: true,
    });
  });

  test("makes do with a thread that has no state", async () => {
    serveThread([], { values: null, next: [], checkpoint: { checkpoint_id: null } });
    expect(await readSnapshot("t1", [])).toMatchObject({
      entries: [],
      todos: [],
      checkpointId: undefined,
      canContinue: false,
    });
  });

  test("reads on from the last known question, and keeps what is before it", async () => {
    const entries = withReplies(59, 3, 1);
    const received = serveThread(entries);
    expect((await readSnapshot("t1", entries.slice(0, 62))).entries).toEqual(entries);
    const pages = received.filter(({ route }) => route.endsWith("/page"));
    expect(pages.map(({ query }) => query.get("after_seq"))).toEqual(["60"]);
  });

  test.each([
    ["forked", transcript(human("q0", "Go on"), ai("other", "Again"), human("edited", "Stop"))],
    ["rolled back", withReplies(1)],
  ])("starts over if the thread was %s elsewhere", async (_, entries) => {
    serveThread(entries);
    expect((await readSnapshot("t1", withReplies(1, 1))).entries).toEqual(entries);
  });
});
