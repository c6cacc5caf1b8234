import { useQuery } from "@tanstack/react-query";
import { Bot, Share2 } from "lucide-react";
import { useState } from "react";
import { useMe } from "~/auth/session";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { agentListQuery, modelsQuery, skillsQuery, userSkillsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import type { AgentOut, ListedAgent } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { Dialog, FormDialog } from "~/ui/dialog";
import { Checkbox, Field, type Values } from "~/ui/form";
import { MenuItem } from "~/ui/menu";
import { Badge, Empty, Loaded, Notice } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu } from "./parts";
import { RecipientsDialog } from "./recipients";

const TOOL_GROUPS = {
  web: t("Search and read the web"),
  "file:read": t("Read files"),
  "file:write": t("Write files"),
  bash: t("Run commands"),
  mcp: t("MCP servers"),
};

const pathOf = (agent: AgentOut) => `/agents/${encodeURIComponent(agent.assistant_id)}`;

export function AgentSettings() {
  const list = useQuery(agentListQuery);
  const mayMake = list.data?.built_in_allowed ?? true;
  return (
    <Section
      title={t("Agents")}
      about={t(
        "An agent is Sika with its own instructions, model and tools. Pick one under the message box.",
      )}
      action={
        mayMake && <AddButton label={t("New agent")} editor={(close) => <AgentDialog onClose={close} />} />
      }
    >
      {!mayMake && (
        <Notice>{t("An admin has chosen which agents you may use, so you cannot make your own.")}</Notice>
      )}
      <Loaded query={list}>
        {({ agents, can_share }) => (
          <Rows
            empty={
              <Empty icon={Bot} title={t("No agents yet")}>
                {mayMake && t("Make one for work that you explain again and again.")}
              </Empty>
            }
          >
            {agents.map((agent) => (
              <AgentRow key={agent.assistant_id} agent={agent} canShare={can_share} />
            ))}
          </Rows>
        )}
      </Loaded>
    </Section>
  );
}

function AgentRow({ agent, canShare }: { agent: ListedAgent; canShare: boolean }) {
  const [dialog, setDialog] = useState<"share" | "view">();
  const close = () => setDialog(undefined);
  const models = useQuery(modelsQuery).data;
  const servers = useQuery(skillsQuery).data?.skills;
  const users = useQuery(userSkillsQuery).data?.skills;
  const skills = servers && users && [...servers, ...users];
  const inForce = servers &&
    users && [...servers.filter(({ enabled }) => enabled), ...users.filter(({ status }) => status === "on")];
  const lacks = (known: { name: string }[] | undefined, wanted: string) =>
    known?.every(({ name }) => name !== wanted);
  const problems = [
    ...(agent.model && lacks(models, agent.model)
      ? [t("The model “{model}” is no longer available.", { model: agent.model })]
      : []),
    ...(agent.skills ?? [])
      .filter((skill) => lacks(inForce, skill))
      .map((skill) =>
        lacks(skills, skill)
          ? t("The skill “{skill}” is not installed.", { skill })
          : t("The skill “{skill}” is off for you.", { skill }),
      ),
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
      badges={(agent.shared || agent.shared_by) && <Badge>{t("Shared")}</Badge>}
      more={
        <>
          {!agent.editable && agent.shared_by && (
            <p className="text-xs text-muted wrap-anywhere">
              {t("From {email}", { email: agent.shared_by })}
            </p>
          )}
          {problems.length > 0 && <p className="text-danger wrap-anywhere">{problems.join(" ")}</p>}
        </>
      }
    >
      {agent.editable ? (
        <RowMenu
          name={agent.name}
          editor={(close) => <AgentDialog agent={agent} onClose={close} />}
          warning={warning}
          onDelete={() => api.delete(pathOf(agent)).then(() => refresh(agentListQuery.queryKey))}
        >
          {canShare && (
            <MenuItem icon={Share2} onSelect={() => setDialog("share")}>
              {t("Share")}
            </MenuItem>
          )}
        </RowMenu>
      ) : (
        <Button
          look="quiet"
          aria-label={t("Look inside {name}", { name: agent.name })}
          onClick={() => setDialog("view")}
        >
          {t("Look inside")}
        </Button>
      )}
      {dialog === "share" && (
        <RecipientsDialog
          name={agent.name}
          about={t(
            "They can use this agent and read its instructions, but not change it. Share its skills separately.",
          )}
          route={`/assistants/${encodeURIComponent(agent.assistant_id)}/recipients`}
          stale={agentListQuery.queryKey}
          onClose={close}
        />
      )}
      {dialog === "view" && <AgentView agent={agent} onClose={close} />}
    </Row>
  );
}

function AgentView({ agent, onClose }: { agent: AgentOut; onClose: () => void }) {
  const labels: Record<string, string> = TOOL_GROUPS;
  const facts = [
    [t("Instructions"), agent.soul],
    [t("Model"), agent.model ?? t("Default")],
    [
      t("Its tools"),
      agent.tool_groups?.map((group) => labels[group] ?? group).join(", ") ?? t("It can use every tool"),
    ],
    [t("Skills"), agent.skills?.join(", ") ?? t("It can use every skill")],
  ];
  return (
    <Dialog title={agent.name} onClose={onClose}>
      <dl className="flex flex-col gap-4">
        {facts.map(([label, value]) => (
          <div key={label}>
            <dt className="font-medium">{label}</dt>
            <dd className="whitespace-pre-wrap text-muted wrap-anywhere">{value || "—"}</dd>
          </div>
        ))}
      </dl>
    </Dialog>
  );
}

function AgentDialog({ agent, onClose }: { agent?: AgentOut; onClose: () => void }) {
  const { isAdmin } = useMe();
  const { data: models, isPending: awaitsModels } = useQuery(modelsQuery);
  const { data: installed, isPending: awaitsSkills } = useQuery(skillsQuery);
  const { data: ofUsers, isPending: awaitsUserSkills } = useQuery(userSkillsQuery);
  const skills = [...(installed?.skills ?? []), ...(ofUsers?.skills ?? [])];
  const [model, setModel] = useState(agent?.model ?? "");
  // A draft is put back as the form opens, so its choices have to be there by then.
  if (awaitsModels || awaitsSkills || awaitsUserSkills) return null;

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
    await refresh(agentListQuery.queryKey);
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
