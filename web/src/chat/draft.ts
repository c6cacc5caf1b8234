// What has been typed and attached but not sent. It outlives a reload, and a visit to another thread.

import { newId } from "~/lib/browser";
import { type Stored, stored } from "~/lib/stored";
import type { Attachment } from "./messages";

export interface Draft {
  text: string;
  files: Attachment[];
}

export const BLANK: Draft = { text: "", files: [] };

/** A new chat has its id before its first message, so that files can be uploaded to it. */
export const nextThreadId = stored("sessionStorage", "next-thread", newId());
nextThreadId.set(nextThreadId.get());

const drafts = new Map<string, Stored<Draft>>();

export function draftOf(threadId: string) {
  const draft = drafts.get(threadId) ?? stored("sessionStorage", `draft:${threadId}`, BLANK);
  drafts.set(threadId, draft);
  return draft;
}
