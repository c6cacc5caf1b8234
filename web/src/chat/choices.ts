// What the pickers under the message box are set to, and the run options that follow from that.

import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { agentListQuery, modelsQuery } from "~/lib/catalog";
import { LEAD_AGENT, LEAD_AGENT_ID, type Run } from "~/lib/langgraph";
import type { AgentOut } from "~/lib/schemas";
import { stored, useStored } from "~/lib/stored";

export interface RunOptions {
  assistantId: string;
  context: Record<string, unknown>;
}

/** What is left out is as the agent has it. */
interface Picked {
  /** A custom agent's id. It is empty for the built-in one. */
  agent?: string;
  model?: string;
  effort?: string;
  thinks?: boolean;
  plans?: boolean;
}

const usual = stored<Picked>("localStorage", "choices", {});

function optionsOf(run: Run): RunOptions {
  return { assistantId: run.assistant_id, context: run.kwargs.context ?? {} };
}

function pickedFor(run: Run, agents: AgentOut[]): Picked {
  const context = run.kwargs.context ?? {};
  const used = {
    model: context.model_name as string | undefined,
    effort: context.reasoning_effort as string | undefined,
    thinks: context.thinking_enabled as boolean | undefined,
  };
  if (run.assistant_id === LEAD_AGENT_ID) return used;
  // The server merges a custom agent's options into the context, so the app keeps the user's apart, in `picked`.
  const agent = agents.find(({ assistant_id }) => assistant_id === run.assistant_id);
  const picked = (agent && (context.picked as Picked | undefined)) ?? (agent?.model ? {} : used);
  return { ...picked, agent: run.assistant_id };
}

/**
 * A thread goes on as its last run was set, and a new one begins with the model that was picked last. A custom
 * agent runs as it is set now, but for what was picked in this thread. Nothing stands in for an agent or a model
 * that is gone, since that could have more tools, or be another provider's. A new chat of someone who may not use
 * the built-in agent begins with the first that they may.
 */
export function useChoices(lastRun: Run | undefined) {
  const models = useQuery(modelsQuery).data;
  const catalog = useQuery(agentListQuery);
  const agents = catalog.data?.agents ?? [];
  const hasBuiltIn = catalog.data?.built_in_allowed ?? true;
  const remembered = useStored(usual);
  const [changed, setChanged] = useState<Picked>({});
  const agentOf = (id?: string) => agents.find(({ assistant_id }) => assistant_id === id);
  const modelOf = (name?: string) => models?.find((one) => one.name === name);

  function start(): Picked {
    if (lastRun && !("agent" in changed)) return pickedFor(lastRun, agents);
    if (changed.agent) return {};
    return hasBuiltIn
      ? { ...remembered, model: modelOf(remembered.model)?.name }
      : { agent: agents[0]?.assistant_id };
  }

  const picked = { ...start(), ...changed };
  const agent = agentOf(picked.agent);
  const modelName = picked.model || agent?.model;
  const model = modelName ? modelOf(modelName) : models?.[0];
  const effort = model?.supports_reasoning_effort ? (picked.effort ?? agent?.reasoning_effort) : undefined;
  const thinks = model?.supports_thinking ? (picked.thinks ?? agent?.thinking_enabled) : undefined;
  const plans = changed.plans ?? (lastRun && lastRun.kwargs.context?.is_plan_mode === true);
  const lacksAgent = picked.agent ? !agent : !hasBuiltIn;
  const isAgentGone = lacksAgent && !!catalog.data;
  const missingModel = models?.length && !model && !catalog.isPending ? modelName : undefined;

  function pick(changes: Picked) {
    const kept = agentOf(changes.agent)?.model ? { plans: changed.plans } : changed;
    const isAgentsOwn = agent?.model && agent.model === changes.model;
    setChanged({ ...kept, ...changes, ...(isAgentsOwn && { model: undefined }) });
    if (!("agent" in changes || "plans" in changes)) usual.set({ ...remembered, ...changes });
  }

  // A null overrides an option of the agent's that the model cannot take.
  const unset = agent ? null : undefined;
  const options: RunOptions = {
    assistantId: picked.agent || LEAD_AGENT,
    context: {
      // One that is gone is still named, so that the server refuses a retry instead of using its default.
      model_name: agent ? picked.model : (modelName ?? model?.name),
      reasoning_effort: effort || unset,
      thinking_enabled: thinks ?? unset,
      is_plan_mode: plans,
      picked: agent && { model: picked.model, effort: picked.effort, thinks: picked.thinks },
    },
  };
  const before = lastRun && pickedFor(lastRun, agents);
  const usedModel = lastRun?.kwargs.context?.model_name as string | undefined;
  const hasLostSome =
    (before?.agent ? catalog.data && !agentOf(before.agent) : !hasBuiltIn) ||
    (usedModel && models && !modelOf(usedModel));
  return {
    models,
    agents,
    hasBuiltIn,
    model,
    agent,
    effort,
    thinks: thinks ?? true,
    plans: !!plans,
    pick,
    options,
    /** An answer goes to the agent and the model that asked, unless one of them is gone. */
    answerOptions: lastRun && !hasLostSome ? optionsOf(lastRun) : options,
    isAgentGone,
    missingModel,
    /** Nothing may be sent. If the agents cannot be listed, the thread keeps its own, and the server judges. */
    isBlocked: isAgentGone || !!missingModel || (lacksAgent && catalog.isPending),
  };
}

export type Choices = ReturnType<typeof useChoices>;
