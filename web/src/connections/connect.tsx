// Connecting one's own account to an MCP server, from the settings or from a chat.

import { queryOptions, useMutation } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { AuthorizationOut, McpConnectionOut, McpConnections } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { FormDialog } from "~/ui/dialog";
import { Field, type Values } from "~/ui/form";
import { Failure } from "~/ui/notice";

export const connectionsQuery = queryOptions({
  queryKey: ["mcp-connections"],
  queryFn: async () => (await api.get<McpConnections>("/connections")).connections,
});

export const routeOf = (name: string) => `/connections/${encodeURIComponent(name)}`;

/** Gives the button that connects, and the reason why that failed. They go in different places. */
export function useConnect(connection: McpConnectionOut): { button: ReactNode; failure: ReactNode } {
  const { name, status, user_auth } = connection;
  const [isOpen, setOpen] = useState(false);
  const authorizing = useMutation({
    mutationFn: () => api.post<AuthorizationOut>(`${routeOf(name)}/authorize`, { next: location.pathname }),
    onSuccess: ({ url }) => location.assign(url),
  });
  const button = (
    <>
      <Button
        look={status === "connected" ? "plain" : "primary"}
        busy={authorizing.isPending}
        onClick={() => (user_auth === "oauth" ? authorizing.mutate() : setOpen(true))}
      >
        {status === "not_connected" ? t("Connect") : t("Connect again")}
      </Button>
      {isOpen && <HeadersDialog connection={connection} onClose={() => setOpen(false)} />}
    </>
  );
  return { button, failure: <Failure error={authorizing.error} /> };
}

function HeadersDialog({ connection, onClose }: { connection: McpConnectionOut; onClose: () => void }) {
  const { name, host, user_headers } = connection;

  async function save(values: Values) {
    const headers = Object.fromEntries(user_headers.map((header) => [header, values.raw(header)]));
    await api.put(routeOf(name), { headers });
    await refresh(connectionsQuery.queryKey);
  }

  return (
    <FormDialog title={t("Connect {name}", { name })} submit={t("Connect")} onSubmit={save} onClose={onClose}>
      <p className="text-muted wrap-anywhere">
        {t("What you enter is sent only to {host}, for your own runs. It is not shown again.", { host })}
      </p>
      {user_headers.map((header) => (
        <Field
          key={header}
          label={header}
          hint={header.toLowerCase() === "authorization" && t("A token alone is sent as a bearer token.")}
        >
          <input name={header} type="password" autoComplete="off" required />
        </Field>
      ))}
    </FormDialog>
  );
}
