// Editing or regenerating forks the thread at a checkpoint. Where each branch was left is noted in the
// thread's metadata, because finding that out from the history would mean reading all of it.

import { t } from "~/lib/i18n";
import { client } from "~/lib/langgraph";
import type { Snapshot } from "./snapshot";
import { type Branch, patchThread, type Thread } from "./threads";
import type { Turn } from "./turns";

const forkOf = (turn: Turn) => turn.previous?.content.id ?? "start";

export function branchesOf(thread: Thread | undefined, turn: Turn): Branch[] | undefined {
  const branches = thread?.metadata.branches?.[forkOf(turn)];
  return branches?.some((branch) => branch.message_id === turn.id) ? branches : undefined;
}

/** A question that came in the middle of a run's input, or as the answer to a pause, has no checkpoint before it. */
export function canFork({ question, previous }: Turn) {
  return !!question?.seq && (!question.run_id || question.run_id !== previous?.run_id);
}

/** The run that a turn began with, and the checkpoint that it began from. */
export async function originOf(threadId: string, turn: Turn) {
  // The messages of a branch that was left and taken up again no longer know their run.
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

/** Notes where the branch on show ends, and that `messageId` begins another. */
export async function leaveBranch({ thread, checkpointId }: Snapshot, turn: Turn, messageId?: string) {
  if (!thread) return thread;
  const known = branchesOf(thread, turn) ?? [{ message_id: turn.id }];
  const noted = known
    .map((branch) => (branch.message_id === turn.id ? { ...branch, checkpoint_id: checkpointId } : branch))
    // One with no checkpoint is from a run that was refused.
    .filter((branch) => branch.checkpoint_id);
  const added = messageId ? [{ message_id: messageId }] : [];
  const branches = { ...thread.metadata.branches, [forkOf(turn)]: [...noted, ...added] };
  await patchThread(thread.thread_id, { metadata: { branches } });
  return { ...thread, metadata: { ...thread.metadata, branches } };
}

/** Makes a branch the thread's newest state, so that every client and the next message go on from it. */
export async function enterBranch(threadId: string, branch: Branch) {
  await client.threads.updateState(threadId, {
    values: null,
    checkpointId: branch.checkpoint_id,
    asNode: "__end__",
  });
}
