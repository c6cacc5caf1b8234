import { useMutation, useQuery } from "@tanstack/react-query";
import { useEffect, useMemo } from "react";
import { ApiError, api } from "~/lib/api";
import { newId } from "~/lib/browser";
import { queries, refresh } from "~/lib/cache";
import { client, isActive, type Run } from "~/lib/langgraph";
import { enterBranch, leaveBranch, originOf } from "./branches";
import type { RunOptions } from "./choices";
import type { Attachment, Entry, Message } from "./messages";
import { NOTHING_YET, readBefore, readSnapshot, type Snapshot, snapshotKey } from "./snapshot";
import { type Branch, prepareThread, THREADS, type Thread } from "./threads";
import { extended, type Turn, turnsOf } from "./turns";
import { useLiveRun } from "./use-live-run";

/** With neither a message nor answers, the agent takes up the step that failed. */
interface Start {
  options: RunOptions;
  message?: Message;
  /** The turn that `message` takes the place of, on a new branch. */
  replacing?: Turn;
  /** By the id of each interrupt. */
  answers?: Record<string, unknown>;
  /** Of a new thread. */
  metadata?: Thread["metadata"];
}

export function newQuestion(text: string, files: Attachment[]): Message {
  return { id: newId(), type: "human", content: text, additional_kwargs: files.length ? { files } : {} };
}

function before(entries: Entry[], turn: Turn | undefined) {
  return turn ? entries.filter((entry) => (entry.seq ?? 0) < (turn.question?.seq ?? 0)) : entries;
}

/** A run's input reaches the transcript a moment after the run begins. */
function inputOf(run: Run | undefined): Message[] {
  const given = isActive(run) ? run?.kwargs.input?.messages : undefined;
  return Array.isArray(given) ? given.filter((message) => message?.id && message.type === "human") : [];
}

/** A thread as the page shows it: what is stored, with what is streaming laid over it. */
export function useConversation(threadId: string, isNew: boolean) {
  const queryKey = snapshotKey(threadId);
  const current = () => queries.getQueryData<Snapshot>(queryKey) ?? NOTHING_YET;
  const change = (changes: Partial<Snapshot>) => queries.setQueryData(queryKey, { ...current(), ...changes });

  const query = useQuery({
    queryKey,
    queryFn: () => readSnapshot(threadId, current().entries),
    enabled: !isNew,
    // Long enough that the first message, which enables this, does not also set it off.
    staleTime: 1000,
    retry: (_, error) => error instanceof ApiError && error.isPassing,
    retryDelay: (count) => Math.min(500 * 2 ** count, 5000),
  });
  const snapshot = query.data ?? NOTHING_YET;
  const { run } = snapshot;
  const live = useLiveRun(threadId, run, query.refetch);

  const starting = useMutation({
    async mutationFn({ options, message, replacing, answers, metadata }: Start) {
      const prepared =
        metadata?.project_id || metadata?.temporary ? await prepareThread(threadId, metadata) : undefined;
      const checkpointId = replacing && (await originOf(threadId, replacing)).checkpointId;
      const thread = replacing
        ? await leaveBranch(current(), replacing, message?.id)
        : (prepared ?? current().thread);
      const created = await client.runs.create(threadId, options.assistantId, {
        input: message && { messages: [message] },
        command: answers && { resume: answers },
        metadata: message && { message_id: message.id },
        context: options.context,
        checkpointId,
        streamMode: ["messages-tuple", "updates", "custom"],
        streamSubgraphs: true,
        ifNotExists: "create",
      });
      await queries.cancelQueries({ queryKey });
      // Whatever its status by now, it is joined, and the end of that brings the snapshot up to date.
      const run = { ...(created as unknown as Run), status: "running" as const };
      change({ run, thread, entries: before(current().entries, replacing) });
    },
    // It may have been refused because of a run from another tab.
    onError: () => void (isNew || query.refetch()),
  });

  const switching = useMutation({
    async mutationFn({ turn, branch }: { turn: Turn; branch: Branch }) {
      await leaveBranch(current(), turn);
      await enterBranch(threadId, branch);
      await query.refetch();
    },
  });

  const stopping = useMutation({
    mutationFn: (runId: string) => api.post(`/threads/${threadId}/runs/${runId}/cancel?wait=true`),
  });

  const paging = useMutation({
    async mutationFn() {
      const earlier = await readBefore(threadId, current().entries[0]?.seq);
      const seq = current().entries[0]?.seq ?? 0;
      change({ entries: [...earlier.filter((entry) => (entry.seq ?? 0) < seq), ...current().entries] });
    },
  });

  const runState = run && `${run.run_id} ${run.status}`;
  useEffect(() => {
    if (!runState) return;
    refresh(THREADS);
    // A model may still be writing a better title.
    const timer = setTimeout(() => refresh(THREADS), 5000);
    return () => clearTimeout(timer);
  }, [runState]);

  const sent = starting.isPending ? starting.variables : undefined;
  // A step that is tried again replaces the text that it left when it failed.
  const isRetry = isActive(run) && !run?.kwargs.input;
  const stored = useMemo(() => {
    const isBroken = snapshot.entries.at(-1)?.content.response_metadata?.finish_reason === "error";
    const entries = isRetry && isBroken ? snapshot.entries.slice(0, -1) : snapshot.entries;
    return { turns: turnsOf(entries), ids: new Set(entries.map((entry) => entry.content.id)) };
  }, [snapshot.entries, isRetry]);
  const cut = stored.turns.findIndex((turn) => turn.id === sent?.replacing?.id);
  const unstored = new Map(
    [...(sent?.message ? [sent.message] : []), ...inputOf(run), ...live.messages]
      .filter((message) => message.type !== "remove" && !stored.ids.has(message.id))
      .map((message) => [message.id ?? message.tool_call_id, { content: message }]),
  );

  const isWorking = starting.isPending || isActive(run);
  return {
    query,
    snapshot,
    turns: extended(cut < 0 ? stored.turns : stored.turns.slice(0, cut), [...unstored.values()]),
    todos: live.todos ?? snapshot.todos,
    delegated: live.delegated,
    modelStatus: live.modelStatus,
    interrupts: isWorking ? [] : Object.values(snapshot.thread?.interrupts ?? {}).flat(),
    hasEarlier: (snapshot.entries[0]?.seq ?? 1) > 1,
    isWorking,
    starting,
    switching,
    stopping,
    paging,
  };
}

export type Conversation = ReturnType<typeof useConversation>;
