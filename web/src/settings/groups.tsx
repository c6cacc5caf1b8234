import { useQuery } from "@tanstack/react-query";
import { UsersRound } from "lucide-react";
import { type ReactNode, useState } from "react";
import { signOnQuery } from "~/auth/session";
import { useIsAlone } from "~/auth/team";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { agentsQuery, modelsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import { LEAD_AGENT } from "~/lib/langgraph";
import type { GroupName, GroupOut, UserOut } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { FormDialog } from "~/ui/dialog";
import { Checkbox, Field, type Values } from "~/ui/form";
import { Empty, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu } from "./parts";

const PATH = "/groups";
const DEFAULT = "default";
const KINDS = { models: t("Models"), tools: t("Tools"), mcp_servers: t("MCP servers"), agents: t("Agents") };

type Kind = keyof typeof KINDS;
/** Labels, by the value that a list holds. */
type Options = Record<string, string>;

async function readGroups() {
  const ids = (await api.get<GroupName[]>(PATH)).map((group) => group.group_id);
  return Promise.all([...ids, DEFAULT].map((id) => api.get<GroupOut>(`${PATH}/${id}`)));
}

const changed = () => refresh([PATH]);
const named = (names: string[] = []): Options => Object.fromEntries(names.map((name) => [name, name]));

/** What each kind of list can hold. Undefined until all of it has been read. */
function useOptions(): Record<Kind, Options> | undefined {
  const models = useQuery(modelsQuery);
  const agents = useQuery(agentsQuery);
  const tools = useQuery({ queryKey: [PATH, "tools"], queryFn: () => api.get<string[]>(`${PATH}/tools`) });
  const servers = useQuery({
    queryKey: [PATH, "servers"],
    queryFn: async () => Object.keys((await api.get<{ mcp_servers: object }>("/mcp/config")).mcp_servers),
  });
  if ([models, agents, tools, servers].some((query) => query.isPending)) return undefined;
  return {
    models: Object.fromEntries(models.data?.map((one) => [one.name, one.display_name ?? one.name]) ?? []),
    tools: named(tools.data),
    mcp_servers: named(servers.data),
    agents: {
      [LEAD_AGENT]: "Sika",
      ...Object.fromEntries(agents.data?.map((one) => [one.assistant_id, one.name]) ?? []),
    },
  };
}

function limitsOf({ allowed }: GroupOut) {
  const limits = Object.entries(KINDS).flatMap(([kind, label]) =>
    allowed[kind] ? t("{kind}: {count}", { kind: label, count: allowed[kind].length }) : [],
  );
  return limits.join(" · ");
}

/** It is not shown to someone who has the server to themselves. */
export function GroupSettings({ users }: { users: UserOut[] }) {
  const query = useQuery({ queryKey: [PATH, "whole"], queryFn: readGroups });
  const hasSignOn = !!useQuery(signOnQuery).data?.length;
  const options = useOptions();
  const [isEditingDefault, setEditingDefault] = useState(false);
  const isAlone = useIsAlone();
  if (isAlone !== false && !hasSignOn && (query.data?.length ?? 0) < 2) return null;
  const dialog = (group: GroupOut | undefined, onClose: () => void) =>
    options && <GroupDialog {...{ group, users, options, hasSignOn, onClose }} />;
  return (
    <Section
      title={t("Groups")}
      about={t("A member may use what any of their groups lists. Admins may use everything.")}
      action={<AddButton label={t("Add a group")} editor={(close) => dialog(undefined, close)} />}
    >
      <Loaded query={query}>
        {(groups) => {
          const fallback = groups.find(({ group_id }) => group_id === DEFAULT);
          return (
            <>
              <Rows empty={<Empty icon={UsersRound} title={t("No groups yet")} />}>
                {groups
                  .filter((group) => group !== fallback)
                  .map((group) => (
                    <Row
                      key={group.group_id}
                      title={group.name}
                      detail={[
                        t("{kind}: {count}", { kind: t("Members"), count: group.members.length }),
                        limitsOf(group),
                      ]
                        .filter(Boolean)
                        .join(" · ")}
                    >
                      <RowMenu
                        name={group.name}
                        editor={(close) => dialog(group, close)}
                        warning={t(
                          "Its limits and its budget no longer hold, and its members lose what was shared with it.",
                        )}
                        onDelete={() => api.delete(`${PATH}/${group.group_id}`).then(changed)}
                      />
                    </Row>
                  ))}
              </Rows>
              {fallback && (
                <ul className="rounded-xl border">
                  <Row
                    title={t("Where no group has a say")}
                    detail={limitsOf(fallback) || t("Everything is allowed.")}
                  >
                    <Button onClick={() => setEditingDefault(true)}>{t("Edit")}</Button>
                    {isEditingDefault && dialog(fallback, () => setEditingDefault(false))}
                  </Row>
                </ul>
              )}
            </>
          );
        }}
      </Loaded>
    </Section>
  );
}

interface GroupDialogProps {
  group?: GroupOut;
  users: UserOut[];
  options: Record<Kind, Options>;
  hasSignOn: boolean;
  onClose: () => void;
}

function GroupDialog({ group, users, options, hasSignOn, onClose }: GroupDialogProps) {
  const isDefault = group?.group_id === DEFAULT;
  const kinds = Object.keys(KINDS) as Kind[];

  async function save(values: Values) {
    const limited = kinds.filter((kind) => values.has(`limits_${kind}`));
    const allowed = Object.fromEntries(limited.map((kind) => [kind, values.all(kind)]));
    const lines = values.raw("sign_on_values").split("\n");
    const own = {
      name: values.raw("name"),
      member_ids: values.all("member_ids"),
      sign_on_values: hasSignOn ? lines.filter((line) => line.trim()) : undefined,
    };
    const body = isDefault ? { allowed } : { allowed, ...own };
    await (group ? api.patch(`${PATH}/${group.group_id}`, body) : api.post(PATH, body));
    await changed();
  }

  const title = isDefault ? t("Where no group has a say") : (group?.name ?? t("Add a group"));
  return (
    <FormDialog title={title} submit={t("Save")} onSubmit={save} onClose={onClose}>
      {!isDefault && (
        <>
          <Field label={t("Name")}>
            <input name="name" defaultValue={group?.name} autoComplete="off" pattern=".*\S.*" required />
          </Field>
          <CheckList
            legend={t("Members")}
            name="member_ids"
            options={Object.fromEntries(users.map((user) => [user.id, user.email]))}
            checked={group?.members.map((member) => member.user_id) ?? []}
          />
          {hasSignOn && (
            <Field
              label={t("Groups at the sign-on provider")}
              hint={t("One on each line. Their members join when they sign on.")}
            >
              <textarea name="sign_on_values" rows={2} defaultValue={group?.sign_on_values.join("\n")} />
            </Field>
          )}
        </>
      )}
      {kinds.map((kind) => (
        <AllowList key={kind} kind={kind} options={options[kind]} allowed={group?.allowed[kind]} />
      ))}
    </FormDialog>
  );
}

const LIMITS: Record<Kind, string> = {
  models: t("Only these models"),
  tools: t("Only these tools"),
  mcp_servers: t("Only these MCP servers"),
  agents: t("Only these agents"),
};

function AllowList({ kind, options, allowed }: { kind: Kind; options: Options; allowed?: string[] }) {
  const [isLimited, setLimited] = useState(!!allowed);
  const legend = (
    <Checkbox
      name={`limits_${kind}`}
      label={LIMITS[kind]}
      checked={isLimited}
      onChange={(event) => setLimited(event.target.checked)}
    />
  );
  // A list may also hold patterns, and names that are not in use just now.
  const all = { ...named(allowed), ...options };
  return <CheckList legend={legend} name={kind} options={isLimited ? all : {}} checked={allowed ?? []} />;
}

function CheckList({
  legend,
  name,
  options,
  checked,
}: {
  legend: ReactNode;
  name: string;
  options: Options;
  checked: string[];
}) {
  return (
    <fieldset className="min-w-0">
      <legend className="font-medium">{legend}</legend>
      <div className="mt-1 flex max-h-44 flex-wrap gap-x-5 overflow-y-auto rounded-lg bg-soft px-3 py-2 wrap-anywhere empty:hidden">
        {Object.entries(options).map(([value, label]) => (
          <Checkbox
            key={value}
            name={name}
            value={value}
            label={label}
            defaultChecked={checked.includes(value)}
          />
        ))}
      </div>
    </fieldset>
  );
}
