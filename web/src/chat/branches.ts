// Editing or regenerating forks the thread at a checkpoint. The server keeps the branch that this leaves.

import { api } from "~/lib/api";
import { t } from "~/lib/i18n";
import { client } from "~/lib/langgraph";
import type { ForkOut } from "~/lib/schemas";
import type { Turn } from "./turns";

export type Fork = Omit<ForkOut, "seq">;

export const readForks = (threadId: string) => api.get<Fork[]>(`/threads/${threadId}/branches`);

/** Makes a branch the thread's newest state, so that every client and the next message go on from it. */
export function switchBranch(threadId: string, messageId: string) {
  return api.post(`/threads/${threadId}/branches/switch`, { message_id: messageId });
}

/** Adds the version that is being answered, which the server lists once its run has ended. */
export function withVersion(forks: Fork[], replacedId: string, id: string): Fork[] {
  const fork = forks.find(({ message_ids }) => message_ids.includes(replacedId));
  const message_ids = [...new Set([...(fork?.message_ids ?? [replacedId]), id])];
  return [...forks.filter((other) => other !== fork), { message_ids, current: id }];
}

/** A question that came in the middle of a run's input, or as the answer to a pause, has no checkpoint before it. */
export function canFork({ question, previous }: Turn) {
  return !!question?.seq && (!question.run_id || question.run_id !== previous?.run_id);
}

/** The run that a turn began with, and the checkpoint that it began from. */
export async function originOf(threadId: string, turn: Turn) {
  // The messages of a copied thread, or of a branch from 0.1.0, do not know their run.
  const runId = turn.question?.run_id;
  const [input] = await client.threads.getHistory(threadId, {
    metadata: { source: "input", ...(runId ? { run_id: runId } : { message_id: turn.id }) },
    select: ["checkpoint", "parent_checkpoint", "metadata"],
    limit: 1,
  });
  const checkpointId = (input?.parent_checkpoint ?? input?.checkpoint)?.checkpoint_id;
  if (!checkpointId) throw new Error(t("The thread cannot go back to this message. Send a new one instead."));
  return { checkpointId, runId: String(input?.metadata?.run_id) };
}
