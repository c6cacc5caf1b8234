import { useQuery } from "@tanstack/react-query";
import { Unlink } from "lucide-react";
import { useState } from "react";
import { useSearchParams } from "wouter";
import { connectionsQuery, routeOf, useConnect } from "~/connections/connect";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import { connections as REFUSALS } from "~/lib/refusals/connections";
import type { McpConnectionOut } from "~/lib/schemas";
import { IconButton } from "~/ui/button";
import { FormDialog } from "~/ui/dialog";
import { Badge, Loaded, Notice } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";

const STATUSES = {
  connected: <Badge tone="good">{t("Connected")}</Badge>,
  not_connected: <Badge>{t("Not connected")}</Badge>,
  expired: <Badge tone="warning">{t("Expired")}</Badge>,
  insufficient_scope: <Badge tone="warning">{t("Needs more permissions")}</Badge>,
};

/** The failures that the way back from an authorization server tells apart, in the page's address. */
const CALLBACK_CODES = ["oauth_denied", "oauth_unknown"];

export function ConnectionSettings() {
  const [search] = useSearchParams();
  const code = search.get("error");
  const failure = code && REFUSALS[CALLBACK_CODES.includes(code) ? code : "oauth_failed"];
  return (
    <Section
      title={t("Connections")}
      about={t("The agent uses these services as you. Your credentials serve only your own runs.")}
    >
      {failure && <Notice tone="danger">{t(failure)}</Notice>}
      <Loaded query={useQuery(connectionsQuery)}>
        {(connections) => (
          <Rows>
            {connections.map((connection) => (
              <ConnectionRow key={connection.name} connection={connection} />
            ))}
          </Rows>
        )}
      </Loaded>
    </Section>
  );
}

function ConnectionRow({ connection }: { connection: McpConnectionOut }) {
  const { name, description, host, status } = connection;
  const { button, failure } = useConnect(connection);
  const [isLeaving, setLeaving] = useState(false);
  const disconnect = t("Disconnect {name}", { name });
  return (
    <Row
      title={name}
      badges={STATUSES[status]}
      detail={[description, host].filter(Boolean).join(" · ")}
      more={failure}
    >
      {button}
      {status !== "not_connected" && (
        <IconButton icon={Unlink} label={disconnect} onClick={() => setLeaving(true)} />
      )}
      {isLeaving && (
        <FormDialog
          title={disconnect}
          submit={t("Disconnect")}
          isDestructive
          onSubmit={() => api.delete(routeOf(name)).then(() => refresh(connectionsQuery.queryKey))}
          onClose={() => setLeaving(false)}
        >
          <p className="text-muted">
            {t("Your credentials are deleted, and your chats and scheduled runs lose its tools.")}
          </p>
        </FormDialog>
      )}
    </Row>
  );
}
