import type { Interrupt } from "@langchain/langgraph-sdk";
import { api, type Refined, request } from "~/lib/api";
import { t } from "~/lib/i18n";
import type { ThreadOut } from "~/lib/schemas";
import { stored } from "~/lib/stored";

// Not `values`, which is the whole transcript.
const FIELDS = ["thread_id", "title", "status", "metadata", "interrupts", "updated_at"] as const;

export type Thread = Refined<
  Pick<ThreadOut, (typeof FIELDS)[number]>,
  {
    metadata: {
      graph_id?: string;
      project_id?: string | null;
      temporary?: boolean;
    };
    interrupts: Record<string, Interrupt[]>;
  }
>;

/** The key of every query that shows a thread's title or status. */
export const THREADS = ["threads"];

export function searchThreads(filter: {
  query?: string;
  metadata?: Thread["metadata"];
  ids?: string[];
  limit?: number;
  offset?: number;
}) {
  return api.post<Thread[]>("/threads/search", { ...filter, select: FIELDS });
}

export function patchThread(
  id: string,
  changes: { title?: string; metadata?: Thread["metadata"]; ttl?: { ttl: number | null } },
) {
  return request(`/api/threads/${id}`, {
    method: "PATCH",
    headers: { "Content-Type": "application/json", Prefer: "return=minimal" },
    body: JSON.stringify(changes),
  });
}

export function startingMetadata(search: URLSearchParams): Thread["metadata"] {
  return { project_id: search.get("project") ?? undefined, temporary: search.has("temporary") || undefined };
}

const lastPrepared = stored("sessionStorage", "prepared-thread", "");

/**
 * Gives a new thread what must hold from its first run on, if anything must. An upload may have made it already,
 * and so may a send that failed, with choices that have changed since.
 */
export async function prepareThread(id: string, { project_id, temporary }: Thread["metadata"]) {
  if (!project_id && !temporary && lastPrepared.get() !== id) return undefined;
  lastPrepared.set(id);
  await api.post("/threads", { thread_id: id, if_exists: "do_nothing" });
  const metadata = { project_id: project_id ?? null, temporary: !!temporary };
  await patchThread(id, { metadata, ttl: { ttl: temporary ? 24 * 60 : null } });
  return (await searchThreads({ ids: [id] }))[0];
}

/** The server names a thread when its first run ends. Until then it goes by how it began. */
export const openingOf = (threadId: string) => stored("sessionStorage", `opening:${threadId}`, "");

export function titleOf(thread: Thread | undefined) {
  return (thread && (thread.title || openingOf(thread.thread_id).get())) || t("New chat");
}
