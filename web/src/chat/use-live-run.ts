import { useStream } from "@langchain/langgraph-sdk/react";
import { useEffect, useEffectEvent, useState } from "react";
import { client, LEAD_AGENT, type Run } from "~/lib/langgraph";
import type { Message, Todo } from "./messages";
import type { ModelStatus } from "./model-status";

type Live = { messages: Message[]; todos?: Todo[] };

/** Each sub-agent's messages so far, by the id of the `task` call that started it. */
export type Delegated = Record<string, Message[]>;

const NOTHING: Live = { messages: [] };
const REDRAW_MS = 50;
const REJOIN_MS = 1000;

// The hook would otherwise load the whole state, and hold the whole transcript.
const NO_HISTORY = { data: [], error: undefined, isLoading: false, mutate: async () => [] };

/** An `updates` event maps each node to what it wrote, or to a list of such writes. */
function writesIn(update: unknown) {
  return Object.entries(update as Record<string, Partial<Live> | Partial<Live>[] | null>)
    .filter(([node]) => node !== "__interrupt__")
    .flatMap(([, writes]) => writes ?? []);
}

function withMessages(known: Message[] | undefined, write: Partial<Live>) {
  const messages = [...(known ?? []), ...(Array.isArray(write.messages) ? write.messages : [])];
  return [...new Map(messages.map((message) => [message.id ?? message.tool_call_id, message])).values()];
}

function withWrite(live: Live, write: Partial<Live>): Live {
  return { messages: withMessages(live.messages, write), todos: write.todos ?? live.todos };
}

/** Why a run is quiet before its first event. */
function waitOf(run: Run | undefined): ModelStatus | undefined {
  if (run?.status === "pending") return { status: "queued" };
  return run && run.attempt > 1 ? { status: "restarted" } : undefined;
}

/**
 * What an unfinished run has added so far. It is joined from its first event, so a run that this tab began,
 * one from before a reload and one from another device are all the same case.
 *
 * It is joined and not submitted through the hook, whose `submit` always asks for `values`: the whole
 * transcript again at every step.
 */
export function useLiveRun(threadId: string, run: Run | undefined, reread: () => Promise<unknown>) {
  const [delegated, setDelegated] = useState<Delegated>({});
  const [modelStatus, setModelStatus] = useState<ModelStatus>();
  const stream = useStream<Live>({
    client,
    threadId,
    assistantId: LEAD_AGENT,
    thread: NO_HISTORY,
    throttle: REDRAW_MS,
    onUpdateEvent: (update, { mutate }) => mutate((live) => writesIn(update).reduce(withWrite, live)),
    onStop: ({ mutate }) => mutate({ messages: [], todos: undefined }),
  });

  const join = useEffectEvent((runId: string) => {
    const tasks = new Map<string, string>();
    // A sub-agent that was paused goes on from its earlier steps.
    if (!run?.kwargs.command) setDelegated({});
    setModelStatus(waitOf(run));
    return stream.joinStream(runId, undefined, {
      // A run that another client streams has only the modes that it asked for.
      streamMode: run?.kwargs.background ? ["messages-tuple", "updates", "custom"] : undefined,
      filter({ event, data }) {
        const [mode, namespace] = event.split("|");
        const isOtherAttempt =
          event === "metadata" && (data as Pick<Run, "attempt">).attempt !== run?.attempt;
        if (mode === "gap" || isOtherAttempt) reread();
        if (mode === "messages" || mode === "updates") setModelStatus(undefined);
        if (mode === "custom" && (data as { type?: string } | null)?.type === "model_status")
          setModelStatus(data as ModelStatus);
        if (!namespace) return mode !== "values";
        if (mode === "messages")
          tasks.set(namespace, (data as [Message, { tool_call_id: string }])[1].tool_call_id);
        const task = tasks.get(namespace);
        if (mode === "updates" && task) {
          setDelegated((known) => ({
            ...known,
            [task]: writesIn(data).reduce(withMessages, known[task] ?? []),
          }));
        }
        return false;
      },
    });
  });
  const leave = useEffectEvent(() => stream.stop());
  const settle = useEffectEvent(reread);

  // After a crash the run begins its step again, and what had streamed of that is void.
  const [runId, attempt] = [run?.run_id, run?.attempt];
  // biome-ignore lint/correctness/useExhaustiveDependencies: each attempt is joined anew
  useEffect(() => {
    if (!runId) return;
    let isWanted = true;
    (async () => {
      // The SDK mends short breaks by itself. Only the server can say that the run is over.
      while (isWanted) {
        await join(runId);
        if (isWanted) await settle();
        await new Promise((resolve) => setTimeout(resolve, REJOIN_MS));
      }
    })();
    return () => {
      isWanted = false;
      leave();
    };
  }, [runId, attempt]);

  const live = { ...NOTHING, ...(runId && stream.values) } as Live;
  return { ...live, delegated, modelStatus: runId ? modelStatus : undefined };
}
