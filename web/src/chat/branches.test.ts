import { describe, expect, test } from "vitest";
import { ai, human, lastTurn, thread, transcript } from "~/testing/samples";
import { serve } from "~/testing/server";
import { branchesOf, canFork, enterBranch, leaveBranch, originOf } from "./branches";
import { NOTHING_YET } from "./snapshot";
import type { Branch } from "./threads";

const entries = transcript(human("q1", "Hello"), ai("a1", "Hi"), human("q2", "A poem"), ai("a2", "Roses"));
const [first, second] = [lastTurn(entries.slice(0, 2)), lastTurn(entries)];
const forked = (branches: Record<string, Branch[]>) => thread({ metadata: { branches } });

describe("branchesOf", () => {
  test("finds those that go on from the message before the turn", () => {
    const branches = [{ message_id: "q2-old", checkpoint_id: "k1" }, { message_id: "q2" }];
    expect(branchesOf(forked({ a1: branches }), second)).toEqual(branches);
    expect(branchesOf(forked({ a1: branches }), first)).toBeUndefined();
  });

  test("finds none for a turn that another client put in their place", () => {
    expect(branchesOf(forked({ a1: [{ message_id: "x" }, { message_id: "y" }] }), second)).toBeUndefined();
  });
});

describe("canFork", () => {
  test("at a question that began a run", () => {
    expect([first, second].map(canFork)).toEqual([true, true]);
  });

  test("at a question that no longer knows its run", () => {
    expect(canFork(lastTurn(entries.map((entry) => ({ ...entry, run_id: null }))))).toBe(true);
  });

  test("not in the middle of a run", () => {
    expect(canFork(lastTurn(entries.map((entry) => ({ ...entry, run_id: "run-1" }))))).toBe(false);
  });

  test("not before the question is stored", () => {
    expect(canFork(lastTurn([{ content: human("q1", "Hello") }]))).toBe(false);
  });
});

describe("originOf", () => {
  const input = {
    checkpoint: { checkpoint_id: "k5" },
    parent_checkpoint: { checkpoint_id: "k4" },
    metadata: { run_id: "run-2" },
  };
  const history = (...states: object[]) => serve({ "POST /api/threads/t1/history": () => states });

  test("is the checkpoint before the input of the turn's run", async () => {
    const received = history(input);
    expect(await originOf("t1", second)).toEqual({ checkpointId: "k4", runId: "run-2" });
    expect(received).toMatchObject([{ body: { metadata: { source: "input", run_id: "run-2" } } }]);
  });

  test("is the input's own checkpoint at the start of a thread", async () => {
    history({ ...input, parent_checkpoint: null });
    expect(await originOf("t1", first)).toMatchObject({ checkpointId: "k5" });
  });

  test("is found by the question where the run is not known", async () => {
    const received = history(input);
    const turn = lastTurn(entries.map((entry) => ({ ...entry, run_id: null })));
    expect(await originOf("t1", turn)).toMatchObject({ runId: "run-2" });
    expect(received).toMatchObject([{ body: { metadata: { source: "input", message_id: "q2" } } }]);
  });

  test("says so if the checkpoint is gone", async () => {
    history();
    await expect(originOf("t1", second)).rejects.toThrow("The thread cannot go back to this message.");
  });
});

describe("leaveBranch", () => {
  async function leave(branches: Record<string, Branch[]>, turn: typeof first, messageId?: string) {
    const received = serve({ "PATCH /api/threads/t1": () => new Response(null, { status: 204 }) });
    const left = await leaveBranch(
      { ...NOTHING_YET, thread: forked(branches), checkpointId: "k9" },
      turn,
      messageId,
    );
    expect(received.map(({ body }) => body)).toEqual([{ metadata: left?.metadata }]);
    return left?.metadata.branches;
  }

  test("notes the first edit of a question, and keeps the other forks", async () => {
    const start = [{ message_id: "q1-old", checkpoint_id: "k1" }, { message_id: "q1" }];
    expect(await leave({ start }, second, "q2-new")).toEqual({
      start,
      a1: [{ message_id: "q2", checkpoint_id: "k9" }, { message_id: "q2-new" }],
    });
  });

  test("moves the end of the branch on show when switching away from it", async () => {
    const other = { message_id: "q1-new", checkpoint_id: "k2" };
    expect(await leave({ start: [{ message_id: "q1", checkpoint_id: "k1" }, other] }, first)).toEqual({
      start: [{ message_id: "q1", checkpoint_id: "k9" }, other],
    });
  });

  test("drops a branch whose run was refused", async () => {
    const a1 = [{ message_id: "q2", checkpoint_id: "k8" }, { message_id: "refused" }];
    expect(await leave({ a1 }, second, "q2-new")).toEqual({
      a1: [{ message_id: "q2", checkpoint_id: "k9" }, { message_id: "q2-new" }],
    });
  });
});

test("entering a branch makes its checkpoint the newest, with nothing left to run", async () => {
  const received = serve({ "POST /api/threads/t1/state": () => ({}) });
  await enterBranch("t1", { message_id: "q2", checkpoint_id: "k9" });
  expect(received).toMatchObject([{ body: { values: null, checkpoint_id: "k9", as_node: "__end__" } }]);
});
