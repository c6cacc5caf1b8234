import { describe, expect, test } from "vitest";
import { ai, human, lastTurn, transcript } from "~/testing/samples";
import { serve } from "~/testing/server";
import { canFork, originOf, withVersion } from "./branches";

const entries = transcript(human("q1", "Hello"), ai("a1", "Hi"), human("q2", "A poem"), ai("a2", "Roses"));
const [first, second] = [lastTurn(entries.slice(0, 2)), lastTurn(entries)];

describe("withVersion", () => {
  const other = { message_ids: ["x", "q1"], current: "q1" };

  test("makes a fork at a question's first edit", () => {
    expect(withVersion([other], "q2", "new")).toEqual([
      other,
      { message_ids: ["q2", "new"], current: "new" },
    ]);
  });

  test("adds to the fork that there is, and only once", () => {
    const added = [{ message_ids: ["x", "q1", "new"], current: "new" }];
    expect(withVersion([other], "q1", "new")).toEqual(added);
    expect(withVersion(added, "q1", "new")).toEqual(added);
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
