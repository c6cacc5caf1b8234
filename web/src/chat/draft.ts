// What has been typed and attached but not sent. It outlives a reload, and a visit to another thread.

import { newId } from "~/lib/browser";
import { type Stored, stored } from "~/lib/stored";
import { type Attachment, attachmentsOf, type Message, newQuestion, textOf } from "./messages";

export interface Draft {
  text: string;
  files: Attachment[];
  /** Messages on their way to the server. After a reload they are back in the box. */
  sending?: Message[];
  /** A message that was put back, though the server may have it. Unchanged, it is sent with the same id. */
  unconfirmed?: Message;
}

const BLANK: Draft = { text: "", files: [] };

/** A new chat has its id before its first message, so that files can be uploaded to it. */
export const nextThreadId = stored("sessionStorage", "next-thread", newId());
nextThreadId.set(nextThreadId.get());

const drafts = new Map<string, Stored<Draft>>();

export function draftOf(threadId: string) {
  const known = drafts.get(threadId);
  if (known) return known;
  const draft = stored("sessionStorage", `draft:${threadId}`, BLANK);
  drafts.set(threadId, draft);
  for (const message of draft.get().sending?.toReversed() ?? [])
    draft.set(afterFailure(draft.get(), message));
  return draft;
}

function change(threadId: string, changed: (draft: Draft) => Draft) {
  draftOf(threadId).set(changed(draftOf(threadId).get()));
}

function withText(draft: Draft, message: Message): Draft {
  const text = [textOf(message), draft.text].filter(Boolean).join("\n");
  return { ...draft, text, files: [...attachmentsOf(message), ...draft.files] };
}

function afterSuccess(draft: Draft, message: Message): Draft {
  return { ...draft, sending: draft.sending?.filter(({ id }) => id !== message.id) };
}

function afterFailure(draft: Draft, message: Message): Draft {
  return { ...withText(afterSuccess(draft, message), message), unconfirmed: message };
}

function isJust({ text, files }: Draft, message: Message) {
  return text === textOf(message) && JSON.stringify(files) === JSON.stringify(attachmentsOf(message));
}

/** Empties the box and sends what was in it. That comes back if it is not accepted. */
export async function sendDraft(threadId: string, send: (message: Message) => Promise<unknown>) {
  const draft = draftOf(threadId).get();
  const { text, files, sending = [], unconfirmed } = draft;
  const message = unconfirmed && isJust(draft, unconfirmed) ? unconfirmed : newQuestion(text, files);
  draftOf(threadId).set({ ...BLANK, sending: [...sending, message] });
  const after = await send(message).then(
    () => afterSuccess,
    () => afterFailure,
  );
  change(threadId, (since) => after(since, message));
}

/** Puts a message into the box, before what has been typed since. */
export function putBack(threadId: string, message: Message) {
  change(threadId, (draft) => withText(draft, message));
}

/** Takes a message that was put back out of the box again, if its id is among those that the server has. */
export function confirm(threadId: string, received: Set<string | undefined>) {
  const { unconfirmed, ...draft } = draftOf(threadId).get();
  if (!unconfirmed || !received.has(unconfirmed.id)) return;
  const sent = textOf(unconfirmed);
  const names = attachmentsOf(unconfirmed).map((file) => file.filename);
  const isUnchanged = draft.text === sent || draft.text.startsWith(`${sent}\n`);
  draftOf(threadId).set({
    ...draft,
    text: isUnchanged ? draft.text.slice(sent.length + 1) : draft.text,
    files: draft.files.filter((file) => !names.includes(file.filename)),
  });
}
