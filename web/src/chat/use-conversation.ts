import { useMutation } from "@tanstack/react-query";
import { useEffect, useMemo } from "react";
import { api } from "~/lib/api";
import { queries, refresh } from "~/lib/cache";
import { isActive, type Run } from "~/lib/langgraph";
import { switchBranch, withVersion } from "./branches";
import { confirm, putBack } from "./draft";
import type { Entry, Message } from "./messages";
import { readAfter, readBefore, readSnapshot, type Snapshot, snapshotKey } from "./snapshot";
import { THREADS } from "./threads";
import { extended, type Turn, turnsOf } from "./turns";
import { useLiveRun } from "./use-live-run";
import { changeSnapshot, snapshotOf, useSnapshot } from "./use-snapshot";
import { canQueue, useStart } from "./use-start";

/** A message that is not in the transcript: it waits for its turn, or never had it. */
export interface Unanswered {
  message: Message;
  /** Undefined until the server has it. */
  run?: Run;
}

function inputOf(run: Run | undefined): Message[] {
  const given = run?.kwargs.input?.messages;
  return Array.isArray(given) ? given.filter((message) => message?.id && message.type === "human") : [];
}

/** The runs that have not stored their input: queued, skipped, or failed at once. */
function unansweredRuns({ thread, run, unstarted, entries }: Snapshot) {
  const hasFailedAtOnce = thread?.status === "error" && run?.error && !entries.at(-1)?.error;
  return hasFailedAtOnce ? [...unstarted, run] : unstarted;
}

/** A thread as the page shows it: what is stored, with what is being sent and what is streaming laid over it. */
export function useConversation(threadId: string, isNew: boolean) {
  const { query, snapshot, thread, isReconnecting } = useSnapshot(threadId, isNew);
  const active = isActive(snapshot.run) ? snapshot.run : undefined;
  const live = useLiveRun(threadId, active, query.refetch);
  const { start, sending, failure, forgetFailure, isRetrying } = useStart(threadId);

  const switching = useMutation({
    async mutationFn({ turn, messageId }: { turn: Turn; messageId: string }) {
      await switchBranch(threadId, messageId);
      // All from this turn on, so that the reader keeps their place however long the other branch is.
      const seq = turn.previous?.seq ?? (snapshotOf(threadId).entries[0]?.seq ?? 1) - 1;
      const kept = snapshotOf(threadId).entries.filter((entry) => (entry.seq ?? 0) <= seq);
      const switched = await readSnapshot(threadId, [...kept, ...(await readAfter(threadId, seq))]);
      await queries.cancelQueries({ queryKey: snapshotKey(threadId) });
      changeSnapshot(threadId, switched);
    },
    onMutate: forgetFailure,
    onSettled: () => void refresh(THREADS),
  });

  const stopping = useMutation({
    mutationFn: (run: Run) => api.post(`/threads/${threadId}/runs/${run.run_id}/cancel?wait=true`),
  });

  const takingBack = useMutation({
    async mutationFn({ message, run }: Required<Unanswered>) {
      const path = `/threads/${threadId}/runs/${run.run_id}`;
      // It may have had its turn just now.
      if (isActive(run)) await api.post(`${path}/cancel?action=rollback&wait=true`);
      await api.delete(path);
      putBack(threadId, message);
      await query.refetch();
    },
  });

  const paging = useMutation({
    async mutationFn() {
      const earlier = await readBefore(threadId, snapshotOf(threadId).entries[0]?.seq);
      const { entries } = snapshotOf(threadId);
      const isEarlier = (entry: Entry) => (entry.seq ?? 0) < (entries[0]?.seq ?? 0);
      changeSnapshot(threadId, { entries: [...earlier.filter(isEarlier), ...entries] });
    },
  });

  // A step that is tried again replaces the text that it left when it failed.
  const isRetry = !!active && !active.kwargs.input;
  const stored = useMemo(() => {
    const isBroken = snapshot.entries.at(-1)?.content.response_metadata?.finish_reason === "error";
    const entries = isRetry && isBroken ? snapshot.entries.slice(0, -1) : snapshot.entries;
    return { turns: turnsOf(entries), ids: new Set(entries.map((entry) => entry.content.id)) };
  }, [snapshot.entries, isRetry]);

  // The server may have a message whose response was lost.
  const received = useMemo(
    () =>
      new Set([
        ...stored.ids,
        ...[snapshot.run, ...snapshot.unstarted].map((run) => run?.metadata.message_id),
      ]),
    [stored.ids, snapshot.run, snapshot.unstarted],
  );
  const hasArrived = !!failure && received.has(failure.start.id);
  useEffect(() => {
    confirm(threadId, received);
    if (hasArrived) forgetFailure();
  }, [threadId, received, hasArrived, forgetFailure]);

  // What was refused earlier is no news once the user has gone on.
  const isSending = sending.length > 0;
  const [forgetSwitch, forgetTakeBack] = [switching.reset, takingBack.reset];
  useEffect(() => {
    if (!isSending) return;
    forgetSwitch();
    forgetTakeBack();
  }, [isSending, forgetSwitch, forgetTakeBack]);

  const unconfirmed = sending.filter(({ id }) => !received.has(id));
  const next = active ? undefined : unconfirmed[0];
  const replacedId = next?.replacing?.id ?? active?.metadata.replaces;
  const newId = next?.id ?? active?.metadata.message_id;
  const forks = useMemo(
    () => (replacedId && newId ? withVersion(snapshot.forks, replacedId, newId) : snapshot.forks),
    [snapshot.forks, replacedId, newId],
  );
  const cut = stored.turns.findIndex((turn) => turn.id === replacedId);
  const unstored = new Map(
    [...(next?.message ? [next.message] : inputOf(active)), ...live.messages]
      .filter((message) => message.type !== "remove" && !stored.ids.has(message.id))
      .map((message) => [message.id ?? message.tool_call_id, { content: message }]),
  );
  const unanswered: Unanswered[] = [
    ...unansweredRuns(snapshot).flatMap((run) =>
      inputOf(run).flatMap((message) => (message.id === run.metadata.message_id ? { message, run } : [])),
    ),
    ...unconfirmed.flatMap((one) =>
      one !== next && canQueue(one) && one.message ? { message: one.message } : [],
    ),
  ].filter(({ message }) => !stored.ids.has(message.id));

  // The thread keeps its interrupts until the run that answers them has ended.
  const isWorking = !!(active || next);
  const answers = active?.kwargs.command?.resume;
  const open = isWorking && !(answers ?? next?.answers) ? undefined : snapshot.thread?.interrupts;
  const interrupts = useMemo(() => Object.values(open ?? {}).flat(), [open]);
  return {
    query,
    snapshot,
    thread,
    turns: extended(cut < 0 ? stored.turns : stored.turns.slice(0, cut), [...unstored.values()]),
    forks,
    unanswered,
    todos: live.todos ?? snapshot.todos,
    delegated: live.delegated,
    modelStatus: live.modelStatus,
    interrupts,
    /** Those that the server has accepted, by the id of each interrupt. */
    answers,
    hasEarlier: (snapshot.entries[0]?.seq ?? 1) > 1,
    isWorking,
    isSending,
    isReconnecting: isReconnecting || isRetrying,
    start,
    failure,
    switching,
    stopping,
    takingBack,
    paging,
  };
}

export type Conversation = ReturnType<typeof useConversation>;
