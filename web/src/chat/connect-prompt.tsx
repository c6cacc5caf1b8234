import { useQuery } from "@tanstack/react-query";
import { Link2 } from "lucide-react";
import type { ReactNode } from "react";
import { connectionsQuery, useConnect } from "~/connections/connect";
import { type Phrase, t } from "~/lib/i18n";
import type { McpConnectionOut } from "~/lib/schemas";

const PROMPTS: Record<McpConnectionOut["status"], Phrase> = {
  not_connected: "The agent needs your own account for {name}.",
  expired: "{name} no longer accepts your credentials.",
  insufficient_scope: "{name} needs more permissions from you.",
  connected: "{name} is connected now. You can ask again.",
};

/** Asks the user to connect to an MCP server that the agent wanted to use. It shows how things stand now. */
export function ConnectPrompt({ server }: { server: string }) {
  const { data, isFetchedAfterMount } = useQuery({ ...connectionsQuery, refetchOnMount: "always" });
  const connection = data?.find(({ name }) => name === server);
  if (connection && isFetchedAfterMount) return <CurrentPrompt connection={connection} />;
  return <Card name={server} text={PROMPTS.not_connected} />;
}

function CurrentPrompt({ connection }: { connection: McpConnectionOut }) {
  const { button, failure } = useConnect(connection);
  return (
    <>
      <Card name={connection.name} text={PROMPTS[connection.status]}>
        {connection.status !== "connected" && button}
      </Card>
      {failure}
    </>
  );
}

function Card({ name, text, children }: { name: string; text: Phrase; children?: ReactNode }) {
  return (
    <section
      aria-label={t("Connect {name}", { name })}
      className="flex min-h-13 items-center gap-3 rounded-xl border py-2 pr-2 pl-3"
    >
      <Link2 className="text-accent" />
      <div className="min-w-0 grow wrap-anywhere">{t(text, { name })}</div>
      {children}
    </section>
  );
}
