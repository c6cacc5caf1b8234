import { describe, expect, test } from "vitest";
import { ai, human, lastTurn, result, transcript } from "~/testing/samples";
import type { Message } from "./messages";
import { answerOf, extended, partsOf, turnsOf } from "./turns";

const list = { id: "c1", name: "ls", args: { path: "/mnt/user-data/uploads" } };
const read = { id: "c2", name: "read_file", args: { path: "/mnt/user-data/uploads/sales.csv" } };
const entries = transcript(
  human("q1", "What did I upload?"),
  ai("a1", "", list),
  result(list, "sales.csv"),
  ai("a2", "One file."),
  human("q2", "Thanks"),
  ai("a3", "You are welcome."),
);

describe("turnsOf", () => {
  test("begins a turn at each question", () => {
    expect(turnsOf(entries)).toEqual([
      { id: "q1", question: entries[0], replies: entries.slice(1, 4) },
      { id: "q2", previous: entries[3], question: entries[4], replies: entries.slice(5) },
    ]);
  });

  test("keeps replies that come before any question", () => {
    expect(turnsOf(entries.slice(1, 4))).toEqual([{ id: "a1", replies: entries.slice(1, 4) }]);
  });
});

describe("extended", () => {
  test.each([0, 1, 2, 3, 4, 5, 6])(
    "gives the same turns with %i messages stored and the rest streaming",
    (cut) => {
      expect(extended(turnsOf(entries.slice(0, cut)), entries.slice(cut))).toEqual(turnsOf(entries));
    },
  );

  test("leaves the turns before the last as the same objects, and changes none", () => {
    const stored = turnsOf(entries.slice(0, 5));
    expect(extended(stored, entries.slice(5))[0]).toBe(stored[0]);
    expect(stored[1]?.replies).toEqual([]);
  });
});

describe("partsOf", () => {
  const partsFrom = (...replies: Message[]) => partsOf(lastTurn(transcript(human("q1", "Go"), ...replies)));

  test("folds reasoning and calls together until there is text", () => {
    const parts = partsFrom(
      ai("a1", [{ type: "thinking", thinking: "Look first." }], list),
      result(list, "sales.csv"),
      ai("a2", "\n\n", read),
      result(read, "north,12"),
      ai("a3", "North sold 12."),
    );
    expect(parts).toMatchObject([
      {
        kind: "steps",
        steps: [
          { kind: "reasoning", text: "Look first." },
          { call: list, result: { content: "sales.csv" } },
          { call: read, result: { content: "north,12" } },
        ],
      },
      { kind: "text", text: "North sold 12." },
    ]);
  });

  test("gives a call no result while only another has ended", () => {
    expect(partsFrom(ai("a1", "", list, read), result(read, "north,12"))).toMatchObject([
      {
        steps: [
          { call: list, result: undefined },
          { call: read, result: { content: "north,12" } },
        ],
      },
    ]);
  });

  test("gives no result to a call whose id has not streamed in", () => {
    expect(partsFrom(ai("a1", "", { ...list, id: "" }))).toMatchObject([{ steps: [{ result: undefined }] }]);
  });

  test("gives each call its own result where a model uses an id again", () => {
    const again = { ...read, id: list.id };
    const earlier = [ai("a1", "", list), result(list, "sales.csv"), ai("a2", "", again)];
    expect(partsFrom(...earlier)).toMatchObject([
      { steps: [{ result: { content: "sales.csv" } }, { result: undefined }] },
    ]);
    expect(partsFrom(...earlier, result(again, "north,12"))).toMatchObject([
      { steps: [{ result: { content: "sales.csv" } }, { result: { content: "north,12" } }] },
    ]);
  });

  test("keeps the ids of parts as an answer grows", () => {
    const [early] = partsFrom(ai("a1", "", list));
    const [late] = partsFrom(ai("a1", "", list, read), result(list, "sales.csv"), ai("a2", "Done."));
    expect(late).toMatchObject({ id: early?.id });
  });

  describe("with files that are handed over", () => {
    const path = "/mnt/user-data/outputs/report.pdf";
    const present = { id: "c3", name: "present_files", args: { filepaths: [path, path] } };

    test("shows each once", () => {
      expect(partsFrom(ai("a1", "", present), result(present, "The user now has 2 file(s)."))).toMatchObject([
        { kind: "files", paths: [path] },
      ]);
    });

    test("shows only a step until the call has succeeded", () => {
      expect(partsFrom(ai("a1", "", present))).toMatchObject([{ kind: "steps" }]);
      expect(partsFrom(ai("a1", "", present), result(present, "No such file", "error"))).toMatchObject([
        { kind: "steps" },
      ]);
    });
  });

  describe("with a question to the user", () => {
    const ask = { id: "c4", name: "ask_clarification", args: { question: "Which year?" } };

    test("shows it with its answer", () => {
      expect(partsFrom(ai("a1", "", ask), result(ask, "The user answered: 2025"))).toMatchObject([
        { kind: "clarified", question: "Which year?", answer: "2025" },
      ]);
    });

    test("shows only a step if the user did not answer", () => {
      expect(partsFrom(ai("a1", "", ask), result(ask, "The call was interrupted."))).toMatchObject([
        { kind: "steps" },
      ]);
    });
  });

  test("has an answer to copy that is the text alone", () => {
    const parts = partsFrom(ai("a1", "Let me look.", list), result(list, "sales.csv"), ai("a2", "One file."));
    expect(answerOf(parts)).toBe("Let me look.\n\nOne file.");
  });
});
