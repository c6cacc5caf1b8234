import { useQuery } from "@tanstack/react-query";
import { Bot } from "lucide-react";
import { useState } from "react";
import { useMe } from "~/auth/session";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { agentsQuery, modelsQuery, skillsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import type { AgentOut, ListedAgent } from "~/lib/schemas";
import { FormDialog } from "~/ui/dialog";
import { Checkbox, Field, type Values } from "~/ui/form";
import { Badge, Empty, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu } from "./parts";

const TOOL_GROUPS = {
  web: t("Search and read the web"),
  "file:read": t("Read files"),
  "file:write": t("Write files"),
  bash: t("Run commands"),
  mcp: t("MCP servers"),
};

const pathOf = (agent: AgentOut) => `/agents/${encodeURIComponent(agent.name)}`;

export function AgentSettings() {
  return (
    <Section
      title={t("Agents")}
      about={t(
        "An agent is Sika with its own instructions, model and tools. Pick one under the message box.",
      )}
      action={<AddButton label={t("New agent")} editor={(close) => <AgentDialog onClose={close} />} />}
    >
      <Loaded query={useQuery(agentsQuery)}>
        {(agents) => (
          <Rows
            empty={
              <Empty icon={Bot} title={t("No agents yet")}>
                {t("Make one for work that you explain again and again.")}
              </Empty>
            }
          >
            {agents.map((agent) => (
              <AgentRow key={agent.assistant_id} agent={agent} />
            ))}
          </Rows>
        )}
      </Loaded>
    </Section>
  );
}

function AgentRow({ agent }: { agent: ListedAgent }) {
  const models = useQuery(modelsQuery).data;
  const skills = useQuery(skillsQuery).data?.skills;
  const lacks = (known: { name: string }[] | undefined, wanted: string) =>
    known?.every(({ name }) => name !== wanted);
  const problems = [
    ...(agent.model && lacks(models, agent.model)
      ? [t("The model “{model}” is no longer available.", { model: agent.model })]
      : []),
    ...(agent.skills ?? [])
      .filter((skill) => lacks(skills, skill))
      .map((skill) => t("The skill “{skill}” is not installed.", { skill })),
  ];
  const warning = agent.schedule_count
    ? t("Its chats are kept. The schedules that use it will be paused, whoever made them: {count} in all.", {
        count: agent.schedule_count,
      })
    : t("Its chats are kept.");
  return (
    <Row
      title={agent.name}
      detail={agent.description}
      badges={agent.shared && <Badge>{t("Shared")}</Badge>}
      more={problems.length > 0 && <p className="text-danger wrap-anywhere">{problems.join(" ")}</p>}
    >
      {agent.editable && (
        <RowMenu
          name={agent.name}
          editor={(close) => <AgentDialog agent={agent} onClose={close} />}
          warning={warning}
          onDelete={() => api.delete(pathOf(agent)).then(() => refresh(agentsQuery.queryKey))}
        />
      )}
    </Row>
  );
}

function AgentDialog({ agent, onClose }: { agent?: AgentOut; onClose: () => void }) {
  const { isAdmin } = useMe();
  const { data: models, isPending: awaitsModels } = useQuery(modelsQuery);
  const { data: installed, isPending: awaitsSkills } = useQuery(skillsQuery);
  const skills = installed?.skills ?? [];
  const [model, setModel] = useState(agent?.model ?? "");
  // A draft is put back as the form opens, so its choices have to be there by then.
  if (awaitsModels || awaitsSkills) return null;

  async function save(values: Values) {
    const subset = (name: string) => (values.has(`all-${name}`) ? null : values.all(name));
    const chosen = model ? models?.find(({ name }) => name === model) : models?.[0];
    const fields = {
      description: values.text("description"),
      soul: values.text("soul"),
      model: model || null,
      // These are set through the API alone, and would make the server refuse a model that lacks them.
      ...(chosen && !chosen.supports_thinking && { thinking_enabled: null }),
      ...(chosen && !chosen.supports_reasoning_effort && { reasoning_effort: null }),
      tool_groups: subset("tools"),
      skills: subset("skills"),
      ...(isAdmin && { shared: values.has("shared") }),
    };
    await (agent
      ? api.put(pathOf(agent), fields)
      : api.post("/agents", { name: values.text("name"), ...fields }));
    await refresh(agentsQuery.queryKey);
  }

  return (
    <FormDialog title={agent?.name ?? t("New agent")} submit={t("Save")} onSubmit={save} onClose={onClose}>
      {!agent && (
        <Field label={t("Name")} hint={t("Letters, digits and hyphens.")}>
          <input
            name="name"
            pattern="[A-Za-z0-9\-]{1,64}"
            autoComplete="off"
            autoCapitalize="none"
            required
          />
        </Field>
      )}
      <Field label={t("Description")}>
        <input name="description" defaultValue={agent?.description ?? ""} autoComplete="off" />
      </Field>
      <Field label={t("Instructions")}>
        <textarea name="soul" rows={5} defaultValue={agent?.soul ?? ""} />
      </Field>
      <Field label={t("Model")}>
        <select name="model_name" value={model} onChange={(event) => setModel(event.target.value)}>
          <option value="">{t("Default")}</option>
          {models?.map(({ name, display_name }) => (
            <option key={name} value={name}>
              {display_name ?? name}
            </option>
          ))}
          {agent?.model && !models?.some(({ name }) => name === agent.model) && (
            <option value={agent.model}>
              {models ? t("{name} (no longer available)", { name: agent.model }) : agent.model}
            </option>
          )}
        </select>
      </Field>
      <div className="flex flex-col gap-1">
        <Subset
          name="tools"
          all={t("It can use every tool")}
          options={TOOL_GROUPS}
          chosen={agent?.tool_groups}
        />
        <Subset
          name="skills"
          all={t("It can use every skill")}
          options={Object.fromEntries(skills.map(({ name }) => [name, name]))}
          chosen={agent?.skills}
        />
        {isAdmin && (
          <Checkbox name="shared" label={t("Share it with everyone")} defaultChecked={agent?.shared} />
        )}
      </div>
    </FormDialog>
  );
}

interface SubsetProps {
  name: string;
  all: string;
  options: Record<string, string>;
  /** Null for all. */
  chosen?: string[] | null;
}

function Subset({ name, all, options, chosen }: SubsetProps) {
  const [isAll, setAll] = useState(!chosen);
  // One that was set through the API is kept, though it is not among the options.
  const offered = [...new Set([...Object.keys(options), ...(chosen ?? [])])];
  return (
    <>
      <Checkbox
        name={`all-${name}`}
        label={all}
        checked={isAll}
        onChange={(event) => setAll(event.target.checked)}
      />
      {!isAll && (
        <div className="mb-2 ml-6 grid gap-x-4 gap-y-1 sm:grid-cols-2">
          {offered.map((value) => (
            <Checkbox
              key={value}
              name={name}
              value={value}
              label={options[value] ?? value}
              defaultChecked={chosen?.includes(value)}
            />
          ))}
        </div>
      )}
    </>
  );
}
