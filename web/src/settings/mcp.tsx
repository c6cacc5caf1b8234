import { useQuery } from "@tanstack/react-query";
import { Plug, RefreshCw } from "lucide-react";
import { connectionsQuery } from "~/connections/connect";
import { api } from "~/lib/api";
import { queries, useAction } from "~/lib/cache";
import { type Phrase, t } from "~/lib/i18n";
import type { McpStatus, ServerStatus } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { Disclosure } from "~/ui/disclosure";
import { Switch } from "~/ui/form";
import { Badge, Empty, FailureDetails, Loaded, Notice } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { changeServers, MCP, McpDialog, readServers } from "./mcp-form";
import { AddButton, RowMenu } from "./parts";

const STATUSES = {
  connected: <Badge tone="good">{t("Connected")}</Badge>,
  connecting: <Badge tone="warning">{t("Connecting")}</Badge>,
  error: <Badge tone="danger">{t("Failed")}</Badge>,
  disabled: <Badge>{t("Off")}</Badge>,
  per_user: <Badge>{t("Each user connects")}</Badge>,
};

const CAUSES: Record<string, Phrase> = {
  mcp_unreachable: "It cannot be reached. Check its address, and that it is running.",
  mcp_auth: "It refused the credentials. Check its headers.",
  mcp_not_found: "There is no MCP server at this address.",
  mcp_timeout: "It did not answer in time.",
  mcp_entry_invalid: "Its configuration has a mistake.",
};

const isConnecting = (status?: McpStatus) =>
  Object.values(status?.servers ?? {}).some((server) => server.status === "connecting");

export function McpSettings() {
  const query = useQuery({
    queryKey: MCP,
    async queryFn() {
      // While it waits for one server, the page does not have the others checked again and again.
      const check = !isConnecting(queries.getQueryData(MCP));
      const [entries, status] = await Promise.all([
        readServers(),
        api.get<McpStatus>(`/mcp/status?check=${check}`),
      ]);
      return { entries, ...status };
    },
    refetchInterval: ({ state }) => (isConnecting(state.data) ? 1500 : 15_000),
  });
  const reconnecting = useAction(() => api.post("/mcp/cache/reset"), MCP);
  const switching = useAction(
    (change: { server_name: string; enabled: boolean }) => api.patch("/mcp/config", change),
    MCP,
    connectionsQuery.queryKey,
  );

  const actions = (
    <>
      {Object.keys(query.data?.entries ?? {}).length > 0 && (
        <Button busy={reconnecting.isPending} onClick={() => reconnecting.mutate()}>
          {!reconnecting.isPending && <RefreshCw />}
          {t("Reconnect")}
        </Button>
      )}
      <AddButton label={t("Add a server")} editor={(close) => <McpDialog onClose={close} />} />
    </>
  );
  return (
    <Section title={t("MCP servers")} about={t("They give the agent more tools.")} action={actions}>
      <Loaded query={query}>
        {({ entries, servers, error }) => (
          <>
            {error && (
              <Notice tone="danger">
                <p>
                  {t("{file} has a mistake, so its last good version is in use.", {
                    file: "extensions_config.json",
                  })}
                </p>
                <FailureDetails details={error} />
              </Notice>
            )}
            <Rows
              empty={
                <Empty icon={Plug} title={t("No servers yet")}>
                  {t("Add one by its URL or its command, or paste its JSON.")}
                </Empty>
              }
            >
              {Object.entries(entries).map(([name, entry]) => {
                const asked =
                  switching.isPending && switching.variables.server_name === name && switching.variables;
                const status = asked
                  ? asked.enabled
                    ? "connecting"
                    : "disabled"
                  : (servers[name]?.status ?? "connecting");
                return (
                  <Row
                    key={name}
                    title={name}
                    badges={STATUSES[status]}
                    detail={entry.description || entry.url || [entry.command, entry.args].flat().join(" ")}
                    more={<Details server={servers[name]} />}
                  >
                    <RowMenu
                      name={name}
                      editor={(close) => <McpDialog name={name} entry={entry} onClose={close} />}
                      warning={t("The agent loses its tools, and its keys are removed.")}
                      onDelete={() => changeServers(({ [name]: _, ...others }) => others)}
                    />
                    <Switch
                      label={name}
                      isOn={status !== "disabled"}
                      onChange={(enabled) => switching.mutate({ server_name: name, enabled })}
                    />
                  </Row>
                );
              })}
            </Rows>
          </>
        )}
      </Loaded>
    </Section>
  );
}

function Details({ server }: { server?: ServerStatus }) {
  if (server?.error)
    return (
      <div className="wrap-anywhere">
        <p className="text-danger">
          {t(CAUSES[server.code ?? ""] ?? "It did not start, or ended the connection.")}
        </p>
        <FailureDetails details={server.error} />
      </div>
    );
  return (
    <>
      {!!server?.warnings.length && (
        <div className="wrap-anywhere">
          <p className="text-warning">{t("Some of its tools are left out, for some or all models.")}</p>
          <FailureDetails details={server.warnings.join("\n")} />
        </div>
      )}
      {server && <Tools server={server} />}
    </>
  );
}

function Tools({ server }: { server: ServerStatus }) {
  if (!server.tools.length) return null;
  return (
    <Disclosure summary={t("Tools: {count}", { count: server.tools.length })} className="-my-1.5">
      <dl className="flex flex-col gap-2 pt-1 pb-2">
        {server.tools.map(({ name, description }) => (
          <div key={name}>
            <dt className="font-mono text-xs wrap-anywhere">{name}</dt>
            <dd className="line-clamp-2 text-muted">{description}</dd>
          </div>
        ))}
      </dl>
    </Disclosure>
  );
}
