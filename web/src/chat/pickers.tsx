import { Bot, ChevronDown, ListChecks } from "lucide-react";
import { t } from "~/lib/i18n";
import type { ListedAgent } from "~/lib/schemas";
import { Button, Hint } from "~/ui/button";
import { Menu, MenuChoice, MenuSeparator } from "~/ui/menu";
import { Notice } from "~/ui/notice";
import type { Choices } from "./choices";

const PILL =
  "flex h-8 min-w-0 items-center gap-1.5 rounded-full px-2.5 text-muted hover:bg-hover hover:text-ink aria-pressed:bg-accent-soft aria-pressed:text-accent pointer-coarse:h-10";

/** Says that the chat's agent or model is gone, and offers a way on. */
export function ChoiceNotice({ choices }: { choices: Choices }) {
  const { agents, hasBuiltIn, isAgentGone, missingModel, models, pick } = choices;
  const first = models?.[0];
  if (isAgentGone && !hasBuiltIn) {
    return (
      <Notice tone="warning">
        {agents.length
          ? t("This agent is no longer available. Pick another.")
          : t("There is no agent that you may use. Ask an admin.")}
      </Notice>
    );
  }
  if (isAgentGone) {
    const action = <Button onClick={() => pick({ agent: "" })}>{t("Go on with Sika")}</Button>;
    return (
      <Notice tone="warning" action={action}>
        {t(
          "This chat's agent was deleted, or cannot be used here. Pick another, or go on with Sika, which can use every tool.",
        )}
      </Notice>
    );
  }
  if (missingModel && first) {
    const action = (
      <Button onClick={() => pick({ model: first.name })} className="max-w-64">
        <span className="truncate">{t("Use {name}", { name: first.display_name ?? first.name })}</span>
      </Button>
    );
    return (
      <Notice tone="warning" action={action}>
        {t("The model “{model}” is no longer available. Pick another to go on.", { model: missingModel })}
      </Notice>
    );
  }
  return null;
}

export function PlanToggle({ choices: { plans, pick } }: { choices: Choices }) {
  return (
    <Hint text={t("The agent writes a plan, and works through it")}>
      <button
        type="button"
        aria-pressed={plans}
        onClick={() => pick({ plans: !plans })}
        className={`${PILL} shrink-0`}
      >
        <ListChecks />
        <span className="@max-md:sr-only">{t("Plan")}</span>
      </button>
    </Hint>
  );
}

/** Anyone can share an agent under any name, so its owner comes first. */
function hintOf({ editable, shared_by, description }: ListedAgent) {
  const owner = !editable && shared_by && t("From {email}", { email: shared_by });
  return [owner, description].filter(Boolean).join(" · ");
}

export function AgentPicker({ choices }: { choices: Choices }) {
  const { agents, agent, hasBuiltIn, isAgentGone, pick } = choices;
  if (!agents.length) return null;
  const name = agent?.name ?? (isAgentGone ? t("Pick an agent") : "Sika");
  const trigger = (
    <button type="button" aria-label={t("Agent: {name}", { name })} className={PILL}>
      <Bot />
      <span className="truncate">{name}</span>
    </button>
  );
  return (
    <Menu trigger={trigger}>
      <MenuChoice
        label={t("Agent")}
        value={agent?.assistant_id ?? (isAgentGone ? "gone" : "")}
        onChange={(value) => pick({ agent: value })}
        options={[
          ...(hasBuiltIn ? [{ value: "", label: "Sika", hint: t("The built-in agent") }] : []),
          ...agents.map((one) => ({ value: one.assistant_id, label: one.name, hint: hintOf(one) })),
        ]}
      />
    </Menu>
  );
}

export function ModelPicker({ choices: { models, model, effort, thinks, pick } }: { choices: Choices }) {
  if (!models?.length) return null;
  const name = model?.display_name ?? model?.name ?? t("Pick a model");
  const trigger = (
    <button type="button" aria-label={t("Model: {name}", { name })} className={PILL}>
      <span className="truncate">{name}</span>
      <ChevronDown className="size-3.5" />
    </button>
  );
  return (
    <Menu trigger={trigger} align="end">
      <MenuChoice
        label={t("Model")}
        value={model?.name ?? ""}
        onChange={(value) => pick({ model: value })}
        options={models.map((one) => ({
          value: one.name,
          label: one.display_name ?? one.name,
          hint: one.description,
        }))}
      />
      {(model?.supports_thinking || model?.supports_reasoning_effort) && <MenuSeparator />}
      {model?.supports_thinking && (
        <MenuChoice
          label={t("Thinking")}
          value={thinks ? "on" : "off"}
          onChange={(value) => pick({ thinks: value === "on" })}
          options={[
            { value: "on", label: t("On") },
            { value: "off", label: t("Off") },
          ]}
        />
      )}
      {model?.supports_reasoning_effort && (
        <MenuChoice
          label={t("Reasoning effort")}
          value={effort ?? ""}
          onChange={(value) => pick({ effort: value })}
          options={[
            { value: "", label: t("Default") },
            { value: "low", label: t("Low") },
            { value: "medium", label: t("Medium") },
            { value: "high", label: t("High") },
          ]}
        />
      )}
    </Menu>
  );
}
