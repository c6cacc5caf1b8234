// Messages as they come over the wire, and what a reader wants from them.

import { newId } from "~/lib/browser";
import type { RunError } from "~/lib/run-errors";
import type { FactOut, FeedbackOut, FileOut, MessageOut } from "~/lib/schemas";

export interface ToolCall {
  id: string;
  name: string;
  args: Record<string, unknown>;
}

/** `draft` asks the server to hand the file to the agent along with the message. */
export type Attachment = Pick<FileOut, "filename" | "size"> & { draft?: true };

interface Block {
  type?: string;
  text?: string;
  thinking?: string;
  reasoning?: string;
  summary?: { text?: string }[];
}

export type MemoryChange = Record<"before" | "after", Pick<FactOut, "id" | "content"> | null>;

export type Outcome = "done" | "failed" | "rejected" | "stopped";

/** A sub-agent's call, as its report outlines it. */
export type DelegatedStep = Omit<ToolCall, "id"> & { result?: string; outcome?: Outcome };

export interface Message {
  id: string;
  type: string;
  content: string | (string | Block)[];
  additional_kwargs?: { reasoning_content?: string; files?: Attachment[] };
  response_metadata?: {
    finish_reason?: string;
    /** The ids of a reply's calls that have to be allowed first. */
    needs_approval?: string[];
    outcome?: Outcome;
    edited_args?: ToolCall["args"];
  };
  tool_calls?: ToolCall[];
  tool_call_id?: string;
  status?: "success" | "error";
  artifact?: {
    steps?: DelegatedStep[];
    files?: string[];
    memory?: MemoryChange;
    /** The MCP servers that the user is asked to connect to. */
    connect?: string[];
  } | null;
}

export interface Todo {
  content: string;
  status: "pending" | "in_progress" | "completed";
}

/** A message with its place in the stored transcript. One that is still streaming has no `seq`. */
export interface Entry extends Partial<Pick<MessageOut, "seq" | "run_id">> {
  content: Message;
  feedback?: Pick<FeedbackOut, "rating"> | null;
  /** Of a run that failed right after this message. */
  error?: RunError | null;
}

export function newQuestion(text: string, files: Attachment[]): Message {
  return { id: newId(), type: "human", content: text, additional_kwargs: files.length ? { files } : {} };
}

function blocksOf({ content }: Message): Block[] {
  const items = typeof content === "string" ? [content] : content;
  return items.map((item) => (typeof item === "string" ? { type: "text", text: item } : item));
}

export function textOf(message: Message) {
  return blocksOf(message)
    .map((block) => (block.type === "text" ? block.text : ""))
    .join("");
}

export function reasoningOf(message: Message) {
  const inBlocks = blocksOf(message).map(
    (block) =>
      block.thinking ?? block.reasoning ?? block.summary?.map((part) => part.text).join("\n\n") ?? "",
  );
  return message.additional_kwargs?.reasoning_content || inBlocks.join("");
}

export function attachmentsOf(message: Message) {
  const files = message.additional_kwargs?.files;
  return Array.isArray(files) ? files.filter((file) => typeof file?.filename === "string") : [];
}

/** An argument of a tool call: text as it is, and anything else as JSON. */
export const argumentText = (value: unknown) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

export const isQuestion = (entry: Entry) => entry.content.type === "human";
