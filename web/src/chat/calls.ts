// What became of a tool call, from its result or, until it has one, from what the run is waiting for.

import type { Interrupt } from "@langchain/langgraph-sdk";
import { hashKey } from "@tanstack/react-query";
import { type DelegatedStep, type Message, type Outcome, type ToolCall, textOf } from "./messages";
import type { TurnState } from "./turn";
import { type CallStep, callsIn } from "./turns";

export type CallStatus = Outcome | "running" | "waiting" | "unfinished";

/** A call with the arguments that it really has, which the user may have changed. */
export interface ShownCall extends Omit<ToolCall, "id"> {
  status: CallStatus;
  isEdited?: boolean;
  result?: string;
}

export interface Approval {
  tool_call_id?: string;
  action_requests: [Omit<ToolCall, "id">];
}

type Decision = { type: "approve" | "reject" | "edit"; edited_action?: Pick<ToolCall, "args"> };

/** A thread's interrupts, and the answers that its run is acting on, by their ids. */
export interface Pause {
  interrupts: Interrupt[];
  answers?: Record<string, unknown>;
}

export const isApproval = (value: unknown): value is Approval =>
  !!(value as Approval)?.action_requests?.[0]?.args;

/** The arguments are compared too, since some models use the same ids in every reply. */
function interruptOf(call: ToolCall, { interrupts }: Pause) {
  return interrupts.find(
    ({ value }) =>
      isApproval(value) &&
      value.tool_call_id === call.id &&
      hashKey([value.action_requests[0].args]) === hashKey([call.args]),
  );
}

export function shownCall(
  { call, result, needsApproval }: CallStep,
  state: TurnState,
  pause: Pause,
): ShownCall {
  const shown = (status: CallStatus, edited?: ToolCall["args"]) => ({
    name: call.name,
    args: edited ?? call.args,
    status,
    isEdited: !!edited,
    result: result && textOf(result),
  });
  if (result) {
    const { outcome, edited_args } = result.response_metadata ?? {};
    return shown(outcome ?? (result.status === "error" ? "failed" : "done"), edited_args);
  }
  if (state !== "working") return shown(state === "waiting" ? "waiting" : "unfinished");
  const interrupt = interruptOf(call, pause);
  const decision = (pause.answers?.[interrupt?.id ?? ""] as { decisions?: Decision[] } | undefined)
    ?.decisions?.[0];
  if (decision)
    return shown(decision.type === "reject" ? "rejected" : "running", decision.edited_action?.args);
  return shown(interrupt || needsApproval ? "waiting" : "running");
}

/** A sub-agent's calls, from the report that it ended with. Reports of 0.1.0 hold no outcomes. */
export function reportedCalls(steps: DelegatedStep[], ofTask: CallStatus): ShownCall[] {
  return steps.map((step) => ({
    ...step,
    status: step.outcome ?? (ofTask === "done" ? "done" : "unfinished"),
  }));
}

/** The calls of a sub-agent that is still at work. */
export function liveCalls(messages: Message[], state: TurnState, pause: Pause) {
  return messages
    .flatMap((_, place) => callsIn(messages, place))
    .map((step) => shownCall(step, state, pause));
}
