// Arranges a flat transcript the way it is shown: in turns, each a question and the parts of its answer.

import {
  type Entry,
  isQuestion,
  type MemoryChange,
  type Message,
  reasoningOf,
  type ToolCall,
  textOf,
} from "./messages";

export interface Turn {
  id: string;
  /** The last entry of the turn before. */
  previous?: Entry;
  question?: Entry;
  replies: Entry[];
}

export type CallStep = {
  kind: "call";
  id: string;
  call: ToolCall;
  result?: Message;
  needsApproval?: boolean;
};

export type Step = { kind: "reasoning"; id: string; text: string } | CallStep;

export type Part =
  | { kind: "text"; id: string; text: string }
  | { kind: "steps"; id: string; steps: Step[] }
  | { kind: "files"; id: string; paths: string[] }
  | { kind: "memory"; id: string; change: MemoryChange }
  | { kind: "connect"; id: string; server: string }
  | { kind: "clarified"; id: string; question: string; answer: string };

const ANSWERED = "The user answered: ";

export function turnsOf(entries: Entry[], previous?: Entry): Turn[] {
  const turns: Turn[] = [];
  entries.forEach((entry, index) => {
    const start = { id: entry.content.id, previous: entries[index - 1] ?? previous };
    const current = turns.at(-1);
    if (isQuestion(entry)) turns.push({ ...start, question: entry, replies: [] });
    else if (current) current.replies.push(entry);
    else turns.push({ ...start, replies: [entry] });
  });
  return turns;
}

/** Only the last turn is made anew, so that React leaves the others alone while an answer streams. */
export function extended(turns: Turn[], more: Entry[]): Turn[] {
  const last = turns.at(-1);
  if (!more.length) return turns;
  if (!last || (more[0] && isQuestion(more[0]))) {
    return [...turns, ...turnsOf(more, last && lastEntryOf(last))];
  }
  const entries = [...(last.question ? [last.question] : []), ...last.replies, ...more];
  return [...turns.slice(0, -1), ...turnsOf(entries, last.previous)];
}

export function partsOf(turn: Turn): Part[] {
  const messages = turn.replies.map((entry) => entry.content);
  const parts: Part[] = [];

  function addStep(step: Step) {
    const last = parts.at(-1);
    if (last?.kind === "steps") last.steps.push(step);
    else parts.push({ kind: "steps", id: step.id, steps: [step] });
  }

  for (const [place, message] of messages.entries()) {
    if (message.type !== "ai") continue;
    const [reasoning, text] = [reasoningOf(message), textOf(message)];
    if (reasoning.trim()) addStep({ kind: "reasoning", id: `${message.id}:reasoning`, text: reasoning });
    if (text.trim()) parts.push({ kind: "text", id: message.id, text });
    for (const step of callsIn(messages, place)) {
      const { id, call, result } = step;
      const part = result && result.status !== "error" && ownPart(id, call, result);
      const servers = serversToConnect(result);
      if (part) parts.push(part);
      else if (call.name === "task" || !servers.length) addStep(step);
      for (const server of servers) {
        const prompt = { kind: "connect", id: `connect:${server}`, server } as const;
        if (!parts.some((other) => other.id === prompt.id)) parts.push(prompt);
      }
      const paths = call.name === "task" ? result?.artifact?.files : undefined;
      if (paths?.length) parts.push({ kind: "files", id: `${id}:files`, paths });
    }
  }
  return parts;
}

/** An operator's own tool may put anything into an artifact. */
function serversToConnect(result?: Message) {
  const servers = result?.artifact?.connect;
  return Array.isArray(servers) ? servers.map(String) : [];
}

/** The calls of the message at a place, each with its result. */
export function callsIn(messages: Message[], place: number): CallStep[] {
  const { id, tool_calls, response_metadata } = messages[place] ?? {};
  return (tool_calls ?? []).map((call, index) => ({
    kind: "call",
    id: `${id}:${index}`,
    call,
    result: call.id ? resultOf(call, messages, place) : undefined,
    needsApproval: response_metadata?.needs_approval?.includes(call.id),
  }));
}

/** The first one after the call, since some models use the same ids in every reply. */
function resultOf(call: ToolCall, messages: Message[], place: number) {
  return messages.slice(place).find((message) => message.tool_call_id === call.id);
}

/** Some calls are meant for the user, and must not be folded away with the rest. */
function ownPart(id: string, { name, args }: ToolCall, result: Message): Part | undefined {
  if (result.artifact?.memory) return { kind: "memory", id, change: result.artifact.memory };
  const { filepaths } = result.response_metadata?.edited_args ?? args;
  if (name === "present_files" && Array.isArray(filepaths)) {
    return { kind: "files", id, paths: [...new Set(filepaths.map(String))] };
  }
  if (name === "ask_clarification" && textOf(result).startsWith(ANSWERED)) {
    return {
      kind: "clarified",
      id,
      question: String(args.question),
      answer: textOf(result).slice(ANSWERED.length),
    };
  }
}

export function answerOf(parts: Part[]) {
  return parts.flatMap((part) => (part.kind === "text" ? part.text : [])).join("\n\n");
}

export const lastEntryOf = (turn: Turn) => turn.replies.at(-1) ?? turn.question;
