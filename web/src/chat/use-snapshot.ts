import { useQuery } from "@tanstack/react-query";
import { useEffect, useEffectEvent } from "react";
import { isPassing } from "~/lib/api";
import { queries, refresh } from "~/lib/cache";
import { NOTHING_YET, readSnapshot, type Snapshot, snapshotKey } from "./snapshot";
import { searchThreads, THREADS } from "./threads";

const UNTIL_REACHED = {
  retry: (_: number, error: Error) => isPassing(error),
  retryDelay: (count: number) => Math.min(500 * 2 ** count, 5000),
};

export const snapshotOf = (threadId: string) =>
  queries.getQueryData<Snapshot>(snapshotKey(threadId)) ?? NOTHING_YET;

export function changeSnapshot(threadId: string, changes: Partial<Snapshot>) {
  queries.setQueryData(snapshotKey(threadId), { ...snapshotOf(threadId), ...changes });
}

/** What the server has stored of a thread. It is read again when the thread changes, here or elsewhere. */
export function useSnapshot(threadId: string, isNew: boolean) {
  const query = useQuery({
    queryKey: snapshotKey(threadId),
    queryFn: () => readSnapshot(threadId, snapshotOf(threadId).entries),
    enabled: !isNew,
    // Long enough that the first message, which enables this, does not also set it off.
    staleTime: 1000,
    ...UNTIL_REACHED,
  });
  const snapshot = query.data ?? NOTHING_YET;

  // A change to any of the user's threads has this read again, which costs little and tells whether it was this one.
  const row = useQuery({
    queryKey: [...THREADS, threadId],
    queryFn: () => searchThreads({ ids: [threadId] }),
    ...UNTIL_REACHED,
  });
  const thread = row.data?.[0];
  const catchUp = useEffectEvent(() => {
    if (isNew ? !thread?.metadata.graph_id : !query.data) return;
    // Taking back a queued message leaves the thread as it was.
    if (thread?.updated_at !== snapshot.thread?.updated_at || snapshot.unstarted.length) query.refetch();
  });
  useEffect(() => {
    if (row.dataUpdatedAt) catchUp();
  }, [row.dataUpdatedAt]);

  const runState = snapshot.run && `${snapshot.run.run_id} ${snapshot.run.status}`;
  useEffect(() => {
    if (runState) refresh(THREADS);
  }, [runState]);

  return {
    query,
    snapshot,
    /** With the newest title, which is no change to the snapshot. */
    thread: query.data && (thread ?? snapshot.thread),
    isReconnecting: [query, row].some((one) => one.isFetching && one.failureCount > 0),
  };
}
