import { Client } from "@langchain/langgraph-sdk/client";
import { type Refined, request } from "./api";
import type { RunError } from "./run-errors";
import type { RunOut } from "./schemas";

export const LEAD_AGENT = "lead_agent";

export const client = new Client({
  apiUrl: `${location.origin}/api`,
  apiKey: null,
  // Retrying is left to the query cache, which knows when the browser is offline.
  callerOptions: { fetch: request, maxRetries: 0 },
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
