import { useMutation, useMutationState } from "@tanstack/react-query";
import { useCallback } from "react";
import { api, isPassing } from "~/lib/api";
import { newId } from "~/lib/browser";
import { queries, refresh } from "~/lib/cache";
import { OWN_ZONE } from "~/lib/format";
import { isActive, type Run } from "~/lib/langgraph";
import { originOf } from "./branches";
import type { RunOptions } from "./choices";
import type { Message } from "./messages";
import { snapshotKey } from "./snapshot";
import { prepareThread, THREADS, type Thread } from "./threads";
import type { Turn } from "./turns";
import { changeSnapshot, snapshotOf } from "./use-snapshot";

/** With neither a message nor answers, the agent takes up the step that failed. */
export interface Start {
  options: RunOptions;
  /** Requests with the same id start one run. It is the message's, if there is one. */
  id?: string;
  message?: Message;
  /** The turn that `message` takes the place of, on a new branch. */
  replacing?: Turn;
  /** By the id of each interrupt. */
  answers?: Record<string, unknown>;
  /** A card shows by itself why its answer was refused. */
  isFromCard?: boolean;
  /** Of a new thread. */
  metadata?: Thread["metadata"];
}

const RETRIES = 3;

/** Only a new message can wait for its turn. All else is about the chat as it stands now. */
export const canQueue = (start: Start) => !!start.message && !start.replacing;

async function createRun(threadId: string, start: Start & { id: string }) {
  const { options, id, message, replacing, answers } = start;
  const body = {
    assistant_id: options.assistantId,
    input: message && { messages: [message] },
    command: answers && { resume: answers },
    metadata: { message_id: id, replaces: replacing?.id },
    context: { ...options.context, timezone: OWN_ZONE },
    checkpoint_id: replacing && (await originOf(threadId, replacing)).checkpointId,
    stream_mode: ["messages-tuple", "updates", "custom"],
    stream_subgraphs: true,
    multitask_strategy: canQueue(start) ? "enqueue" : "reject",
    // A chat that was deleted elsewhere must not come back empty.
    if_not_exists: start.metadata ? "create" : "reject",
  };
  return api.post<Run>(`/threads/${threadId}/runs`, body, { "Idempotency-Key": id });
}

/** Starts runs, in the order given. A request with no response is repeated, which its id makes harmless. */
export function useStart(threadId: string) {
  const mutationKey = ["start", threadId];
  const { mutateAsync, error, failureCount, isPending, variables, reset } = useMutation({
    mutationKey,
    scope: { id: threadId },
    async mutationFn(start: Start & { id: string }) {
      const prepared = start.metadata && (await prepareThread(threadId, start.metadata));
      const created = await createRun(threadId, start);
      await queries.cancelQueries({ queryKey: snapshotKey(threadId) });
      const { run, thread, unstarted } = snapshotOf(threadId);
      if ([run, ...unstarted].some((known) => known?.run_id === created.run_id)) return;
      if (isActive(run) && !created.attempt)
        return changeSnapshot(threadId, { unstarted: [...unstarted, created] });
      // Even if it is over by now it is joined, and the end of that brings the snapshot up to date.
      const joined: Run = isActive(created) ? created : { ...created, status: "running" };
      changeSnapshot(threadId, { run: joined, branchRun: joined, thread: prepared ?? thread });
    },
    retry: (count, error) => count < RETRIES && isPassing(error),
    retryDelay: (count) => 500 * 2 ** count,
    // The cause may be something that another window did.
    onError: () => void refresh(THREADS),
  });

  const start = useCallback(
    (start: Start) => mutateAsync({ ...start, id: start.id ?? start.message?.id ?? newId() }),
    [mutateAsync],
  );
  const sending = useMutationState({
    filters: { mutationKey, status: "pending" },
    select: ({ state }) => state.variables as Start,
  });
  return {
    start,
    /** Those that the server has not confirmed yet. */
    sending,
    failure: error && variables ? { error, start: variables } : undefined,
    forgetFailure: reset,
    isRetrying: isPending && failureCount > 0,
  };
}
