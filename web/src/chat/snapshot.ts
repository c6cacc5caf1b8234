// What the server has stored of a thread. Nothing here reads more of the transcript than is new or on show.

import { api, isPassing, type Refined } from "~/lib/api";
import { client, isActive, type Run } from "~/lib/langgraph";
import type { MessagePageOut } from "~/lib/schemas";
import { type Fork, readForks } from "./branches";
import { type Entry, isQuestion, type Todo } from "./messages";
import { searchThreads, type Thread } from "./threads";

export interface Snapshot {
  /** Undefined until the first message or upload. */
  thread?: Thread;
  /** The one that is being answered or is about to be, or else the last one that was. */
  run?: Run;
  /** The one that the branch on show ends with, whose options the chat goes on with. */
  branchRun?: Run;
  /** Those that are queued or that never had their turn, oldest first. */
  unstarted: Run[];
  /** The end of the transcript, from the start of some turn. */
  entries: Entry[];
  todos: Todo[];
  forks: Fork[];
  /** Whether the agent was cut short with a step still to take. */
  canContinue: boolean;
}

export const NOTHING_YET: Snapshot = { unstarted: [], entries: [], todos: [], forks: [], canContinue: false };

export const snapshotKey = (threadId: string) => ["snapshot", threadId];

const PAGE = 40;
const LARGEST_PAGE = 200;
const MOST_UNSTARTED = 50;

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

/**
 * The order of the reads matters. The thread is first, so any later change shows in its `updated_at`. A run that
 * starts meanwhile is read twice, and not missed. And if the run has ended, whatever is read next is final.
 */
export async function readSnapshot(threadId: string, known: Entry[]): Promise<Snapshot> {
  const runs = `/threads/${threadId}/runs`;
  const readThread = async () => (await searchThreads({ ids: [threadId] }))[0];
  const [first, waiting] = await Promise.all([
    readThread(),
    api.get<Run[]>(`${runs}?started=false&limit=${MOST_UNSTARTED}`),
  ]);
  const [started] = await api.get<Run[]>(`${runs}?started=true&limit=1`);
  const isBusy = first?.status === "busy";
  const next = waiting.findLast((one) => isActive(one) && one.run_id !== started?.run_id);
  const run = isBusy && !isActive(started) ? (next ?? started) : started;

  const [thread, entries, forks, state] = await Promise.all([
    isBusy && !isActive(run) ? readThread() : first,
    readEntries(threadId, known),
    readForks(threadId),
    client.threads.getState<{ todos?: Todo[] }>(threadId, undefined, { select: ["next", "values.todos"] }),
  ]);
  const lastId = entries.at(-1)?.run_id;
  const isEarlier = lastId && lastId !== run?.run_id && !isActive(run);
  return {
    thread,
    run,
    branchRun: isEarlier ? await readRun(`${runs}/${lastId}`, run) : run,
    unstarted: waiting.filter((one) => one.run_id !== run?.run_id).reverse(),
    entries,
    todos: state.values?.todos ?? [],
    forks,
    canContinue: !!state.next?.length,
  };
}

function readRun(path: string, ifDeleted: Run | undefined) {
  return api.get<Run>(path).catch((error) => (isPassing(error) ? Promise.reject(error) : ifDeleted));
}
