import { describe, expect, test } from "vitest";
import { ai, human, thread, transcript } from "~/testing/samples";
import { pagesOf, serve } from "~/testing/server";
import type { Entry } from "./messages";
import { readAfter, readBefore, readSnapshot } from "./snapshot";
import type { Thread } from "./threads";

/** A transcript whose turns have these numbers of replies. */
function withReplies(...counts: number[]) {
  return transcript(
    ...counts.flatMap((count, turn) => [
      human(`q${turn}`, "Go on"),
      ...Array.from({ length: count }, (_, reply) => ai(`a${turn}-${reply}`, "Working")),
    ]),
  );
}

const run = { run_id: "run-1", status: "success", attempt: 1 };

function serveThread(
  entries: Entry[],
  state: object = { values: {}, next: [] },
  runs: { run_id: string; status: string; attempt: number }[] = [run],
  status: Thread["status"] = "idle",
) {
  return serve({
    "GET /api/threads/t1/messages/page": pagesOf(entries),
    "GET /api/threads/t1/runs": ({ query }) =>
      runs.filter((one) => String(one.attempt > 0) === query.get("started")),
    "GET /api/threads/t1/runs/run-1": () => run,
    "GET /api/threads/t1/branches": () => [],
    "GET /api/threads/t1/state": () => state,
    "POST /api/threads/search": () => [thread({ status })],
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
    serveThread(entries, { values, next: ["model"] });
    expect(await readSnapshot("t1", [])).toEqual({
      thread: thread(),
      run,
      entries,
      ...values,
      branchRun: run,
      unstarted: [],
      forks: [],
      canContinue: true,
    });
  });

  test("takes the first of the queue for the run, between two runs", async () => {
    const [third, second] = ["run-3", "run-2"].map((run_id) => ({ run_id, status: "pending", attempt: 0 }));
    serveThread(
      withReplies(1),
      {},
      [third, second, run].filter((one) => !!one),
      "busy",
    );
    expect(await readSnapshot("t1", [])).toMatchObject({ run: second, unstarted: [third] });
  });

  test("goes on with the options of the branch on show", async () => {
    const elsewhere = { ...run, run_id: "run-2" };
    serveThread(withReplies(1), {}, [elsewhere, run]);
    expect(await readSnapshot("t1", [])).toMatchObject({ run: elsewhere, branchRun: run });
  });

  test("makes do with a thread that has no state", async () => {
    serveThread([], { values: null, next: [] });
    expect(await readSnapshot("t1", [])).toMatchObject({
      entries: [],
      todos: [],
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
