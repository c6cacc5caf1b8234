import { Bot, ChevronDown, ListChecks } from "lucide-react";
import { t } from "~/lib/i18n";
import { Hint } from "~/ui/button";
import { Menu, MenuChoice, MenuSeparator } from "~/ui/menu";
import type { Choices } from "./choices";

const PILL =
  "flex h-8 min-w-0 items-center gap-1.5 rounded-full px-2.5 text-muted hover:bg-hover hover:text-ink aria-pressed:bg-accent-soft aria-pressed:text-accent pointer-coarse:h-10";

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

export function AgentPicker({ choices: { agents, agent, pick } }: { choices: Choices }) {
  if (!agents.length) return null;
  const name = agent?.name ?? "Sika";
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
        value={agent?.assistant_id ?? ""}
        onChange={(value) => pick({ agent: value })}
        options={[
          { value: "", label: "Sika", hint: t("The built-in agent") },
          ...agents.map((one) => ({ value: one.assistant_id, label: one.name, hint: one.description })),
        ]}
      />
    </Menu>
  );
}

export function ModelPicker({ choices: { models, model, effort, thinks, pick } }: { choices: Choices }) {
  if (!models || !model) return null;
  const name = model.display_name ?? model.name;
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
        value={model.name}
        onChange={(value) => pick({ model: value })}
        options={models.map((one) => ({
          value: one.name,
          label: one.display_name ?? one.name,
          hint: one.description,
        }))}
      />
      {(model.supports_thinking || model.supports_reasoning_effort) && <MenuSeparator />}
      {model.supports_thinking && (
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
      {model.supports_reasoning_effort && (
        <MenuChoice
          label={t("Reasoning effort")}
          value={effort ?? ""}
          onChange={(value) => pick({ effort: value || undefined })}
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
