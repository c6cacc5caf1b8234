// What the pickers under the message box are set to, and the run options that follow from that.

import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { agentsQuery, modelsQuery } from "~/lib/catalog";
import { LEAD_AGENT, type Run } from "~/lib/langgraph";
import { stored, useStored } from "~/lib/stored";

export interface RunOptions {
  assistantId: string;
  context: Record<string, unknown>;
}

interface Picked {
  agent?: string;
  model?: string;
  effort?: string;
  thinks?: boolean;
  plans?: boolean;
}

const usual = stored<Picked>("localStorage", "choices", {});

export function optionsOf(run: Run): RunOptions {
  return { assistantId: run.assistant_id, context: run.kwargs.context ?? {} };
}

function pickedFor(run: Run): Picked {
  const context = run.kwargs.context ?? {};
  return {
    agent: run.assistant_id,
    model: context.model_name as string | undefined,
    effort: context.reasoning_effort as string | undefined,
    thinks: context.thinking_enabled as boolean | undefined,
    plans: context.is_plan_mode === true,
  };
}

/** A thread goes on as its last run was set. A new one begins with the model that was picked last. */
export function useChoices(lastRun: Run | undefined) {
  const models = useQuery(modelsQuery).data;
  const agents = useQuery(agentsQuery).data ?? [];
  const remembered = useStored(usual);
  const [changed, setChanged] = useState<Picked>({});
  const picked = { ...(lastRun ? pickedFor(lastRun) : remembered), ...changed };

  const agent = agents.find(({ assistant_id }) => assistant_id === picked.agent);
  const model = models?.find(({ name }) => name === picked.model) ?? models?.[0];
  const effort = model?.supports_reasoning_effort ? picked.effort : undefined;
  const thinks = model?.supports_thinking ? picked.thinks : undefined;

  function pick(changes: Picked) {
    const ownModel = agents.find(({ assistant_id }) => assistant_id === changes.agent)?.model;
    setChanged({ ...changed, ...changes, ...(ownModel && { model: ownModel }) });
    if (!("agent" in changes || "plans" in changes)) usual.set({ ...remembered, ...changes });
  }

  const options: RunOptions = {
    assistantId: agent?.assistant_id ?? LEAD_AGENT,
    context: {
      model_name: model?.name,
      reasoning_effort: effort,
      thinking_enabled: thinks,
      is_plan_mode: picked.plans,
    },
  };
  return {
    models,
    agents,
    model,
    agent,
    effort,
    thinks: thinks ?? true,
    plans: !!picked.plans,
    pick,
    options,
  };
}

export type Choices = ReturnType<typeof useChoices>;
