import { Client } from "@langchain/langgraph-sdk/client";
import { type Refined, request } from "./api";
import type { RunError } from "./run-errors";
import type { RunOut } from "./schemas";

export const LEAD_AGENT = "lead_agent";
/** The id of its own assistant. The server derives it from the name, so it is the same everywhere. */
export const LEAD_AGENT_ID = "b47a5448-280e-58e7-acb7-06ea85401a59";

/** Firefox's cache has a second window wait for an address until the first one's stream from it has ended. */
const uncached = (url: string, init?: RequestInit) => request(url, { ...init, cache: "no-store" });

export const client = new Client({
  apiUrl: `${location.origin}/api`,
  apiKey: null,
  // Retrying is left to the query cache, which knows when the browser is offline.
  callerOptions: { fetch: uncached, maxRetries: 0 },
});

export type Run = Refined<
  RunOut,
  {
    error: RunError | null;
    /** The id of the message that the app started it with, and of the one whose place that takes. */
    metadata: { message_id?: string; replaces?: string };
    kwargs: {
      command?: { resume?: Record<string, unknown> } | null;
      input?: { messages?: unknown } | null;
      context?: Record<string, unknown>;
      background?: boolean;
    };
  }
>;

export function isActive(run: Run | undefined): boolean {
  return run?.status === "pending" || run?.status === "running";
}
