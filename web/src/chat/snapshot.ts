// What the server has stored of a thread. Nothing here reads more of the transcript than is new or on show.

import { api, type Refined } from "~/lib/api";
import { client, type Run } from "~/lib/langgraph";
import type { MessagePageOut } from "~/lib/schemas";
import { type Entry, isQuestion, type Todo } from "./messages";
import { searchThreads, type Thread } from "./threads";

export interface Snapshot {
  /** Undefined until the first message or upload. */
  thread?: Thread;
  /** The latest one. */
  run?: Run;
  /** The end of the transcript, from the start of some turn. */
  entries: Entry[];
  todos: Todo[];
  checkpointId?: string;
  /** Whether the agent was cut short with a step still to take. */
  canContinue: boolean;
}

export const NOTHING_YET: Snapshot = { entries: [], todos: [], canContinue: false };

export const snapshotKey = (threadId: string) => ["snapshot", threadId];

const PAGE = 40;
const LARGEST_PAGE = 200;

function readPage(threadId: string, window: Record<string, number | undefined>) {
  const query = Object.entries(window).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${value}`,
  );
  return api.get<Refined<MessagePageOut, { data: Entry[] }>>(
    `/threads/${threadId}/messages/page?${query.join("&")}`,
  );
}

/** A page or so of whole turns: the latest, or those before `seq`. */
export async function readBefore(threadId: string, seq?: number): Promise<Entry[]> {
  const { data, has_more } = await readPage(threadId, { limit: PAGE, before_seq: seq });
  if (!has_more) return data;
  const start = data.findIndex(isQuestion);
  return start >= 0 ? data.slice(start) : [...(await readBefore(threadId, data[0]?.seq)), ...data];
}

export async function readAfter(threadId: string, seq: number): Promise<Entry[]> {
  const { data, has_more } = await readPage(threadId, { limit: LARGEST_PAGE, after_seq: seq });
  return has_more ? [...data, ...(await readAfter(threadId, seq + data.length))] : data;
}

/** Reads on from the last known question. If that has moved, the thread was forked elsewhere. */
async function readEntries(threadId: string, known: Entry[]) {
  const index = known.findLastIndex(isQuestion);
  const anchor = known[index];
  if (anchor?.seq) {
    const tail = await readAfter(threadId, anchor.seq - 1);
    if (tail[0]?.content.id === anchor.content.id) return [...known.slice(0, index), ...tail];
  }
  return readBefore(threadId);
}

export async function readSnapshot(threadId: string, known: Entry[]): Promise<Snapshot> {
  // The run first: if that has ended, whatever is read next is final.
  const [run] = await api.get<Run[]>(`/threads/${threadId}/runs?limit=1`);
  const [[thread], entries, state] = await Promise.all([
    searchThreads({ ids: [threadId] }),
    readEntries(threadId, known),
    client.threads.getState<{ todos?: Todo[] }>(threadId, undefined, {
      select: ["checkpoint", "next", "values.todos"],
    }),
  ]);
  return {
    thread,
    run,
    entries,
    todos: state.values?.todos ?? [],
    checkpointId: state.checkpoint?.checkpoint_id ?? undefined,
    canContinue: !!state.next?.length,
  };
}
