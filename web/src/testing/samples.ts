import type { Entry, Message, ToolCall } from "~/chat/messages";
import type { Thread } from "~/chat/threads";
import { type Turn, turnsOf } from "~/chat/turns";

type Content = Message["content"];

export function human(id: string, content: Content, more?: Partial<Message>): Message {
  return { id, type: "human", content, ...more };
}

export function ai(id: string, content: Content, ...tool_calls: ToolCall[]): Message {
  return { id, type: "ai", content, tool_calls };
}

export function result({ id }: ToolCall, content: string, status: Message["status"] = "success"): Message {
  return { id: `result-of-${id}`, type: "tool", tool_call_id: id, content, status };
}

/** The messages as they are stored, where each question begins a run. */
export function transcript(...messages: Message[]): Entry[] {
  let runs = 0;
  return messages.map((content, index) => {
    if (content.type === "human") runs += 1;
    return { content, seq: index + 1, run_id: `run-${runs}` };
  });
}

export function lastTurn(entries: Entry[]): Turn {
  const turn = turnsOf(entries).at(-1);
  if (!turn) throw new Error("The transcript is empty.");
  return turn;
}

export function thread(changes?: Partial<Thread>): Thread {
  return {
    thread_id: "t1",
    title: "Quarterly sales",
    status: "idle",
    metadata: {},
    interrupts: {},
    updated_at: "2026-03-05T14:07:00Z",
    ...changes,
  };
}
