import { type ReactNode, useState } from "react";
import { connectionsQuery } from "~/connections/connect";
import { api, type Refined } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { McpConfig } from "~/lib/schemas";
import { FormDialog } from "~/ui/dialog";
import { Field, invalid, Segments, type Values } from "~/ui/form";

interface Entry {
  type?: string;
  url?: string;
  headers?: Record<string, string>;
  user_auth?: string | null;
  user_headers?: string[];
  oauth_scopes?: string[];
  oauth_client?: Record<"issuer" | "client_id" | "client_secret", string | null> | null;
  command?: string;
  args?: string[];
  env?: Record<string, string>;
  description?: string;
}

type Servers = Record<string, Entry>;

export const MCP = ["mcp"];

const EXAMPLE = JSON.stringify({ mcpServers: { name: { url: "https://example.com/mcp" } } }, null, 2);

export async function readServers() {
  return (await api.get<Refined<McpConfig, { mcp_servers: Servers }>>("/mcp/config")).mcp_servers;
}

/** The API replaces all the servers at once, so they are read again just before. */
export async function changeServers(change: (servers: Servers) => Servers, renamed?: Record<string, string>) {
  await api.put("/mcp/config", { mcp_servers: change(await readServers()), renamed });
  await refresh(MCP, connectionsQuery.queryKey);
}

const linesOf = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);

function pairsIn(values: Values, name: string, separator: string) {
  const lines = values.raw(name).split("\n");
  const pairs = lines.flatMap((line, index) => {
    if (!line.trim()) return [];
    const at = line.indexOf(separator);
    if (at < 0 || !line.slice(0, at).trim())
      throw invalid(
        name,
        t("Line {line} needs a name, “{separator}” and a value.", { line: index + 1, separator }),
      );
    return [[line.slice(0, at).trim(), line.slice(at + 1).trim()]];
  });
  return Object.fromEntries(pairs);
}

const wordsOf = (text: string) => text.split(/[\s,]+/).filter(Boolean);

function userAuthIn(values: Values): Entry {
  const client = {
    issuer: values.text("issuer"),
    client_id: values.text("client_id"),
    client_secret: values.text("client_secret"),
  };
  return {
    user_auth: values.text("user_auth"),
    user_headers: wordsOf(values.raw("user_headers")),
    oauth_scopes: wordsOf(values.raw("oauth_scopes")),
    oauth_client: Object.values(client).some(Boolean) ? client : null,
  };
}

const asLines = (pairs: Record<string, string> | undefined, separator: string) =>
  Object.entries(pairs ?? {})
    .map((pair) => pair.join(separator))
    .join("\n");

const isObject = (value: unknown) => value instanceof Object && !Array.isArray(value);

function parsed(json: string) {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw invalid("json", t("{name} is not valid JSON.", { name: t("The text") }), (error as Error).message);
  }
}

function pastedServers(json: string): Servers {
  const pasted = parsed(json);
  const servers = pasted?.mcpServers ?? pasted?.mcp_servers ?? pasted?.servers ?? pasted;
  const entries = isObject(servers) ? Object.values(servers) : [];
  if (!entries.length || !entries.every(isObject))
    throw invalid(
      "json",
      t("Give each server under its name, as in {example}.", { example: '{"name": {"url": "…"}}' }),
    );
  return servers;
}

/** Puts the `given` servers in the place of the one called `name`, or else at the end. */
function replaced(servers: Servers, name: string | undefined, given: Servers): Servers {
  const kept = Object.entries(servers).flatMap((pair) => (pair[0] === name ? Object.entries(given) : [pair]));
  return { ...Object.fromEntries(kept), ...given };
}

/** Fields that are not sent while another way is chosen, but keep what was typed. */
function Way({ isChosen, children }: { isChosen: boolean; children: ReactNode }) {
  return (
    <fieldset hidden={!isChosen} disabled={!isChosen} className="flex min-w-0 flex-col gap-4">
      {children}
    </fieldset>
  );
}

const PLAIN = { autoComplete: "off", autoCapitalize: "none", spellCheck: false };

/** Whether each user gives credentials of their own, and how. */
function UserAuthFields({ entry }: { entry?: Entry }) {
  const [kind, setKind] = useState(entry?.user_auth ?? "");
  const client = entry?.oauth_client;
  return (
    <>
      <Field
        label={t("Credentials")}
        hint={kind && t("Each user connects under Connections, and again if you change the address.")}
      >
        <select name="user_auth" value={kind} onChange={(event) => setKind(event.target.value)}>
          <option value="">{t("The same for everyone")}</option>
          <option value="oauth">{t("Each user signs in (OAuth)")}</option>
          <option value="headers">{t("Each user enters a key")}</option>
        </select>
      </Field>
      <Way isChosen={kind === "headers"}>
        <Field label={t("Header names that each user fills in")}>
          <input
            name="user_headers"
            defaultValue={[entry?.user_headers ?? []].flat().join(", ") || "Authorization"}
            required
            {...PLAIN}
          />
        </Field>
      </Way>
      <Way isChosen={kind === "oauth"}>
        <Field label={t("Scopes")} hint={t("Leave it empty for those that the server suggests.")}>
          <input name="oauth_scopes" defaultValue={[entry?.oauth_scopes ?? []].flat().join(" ")} {...PLAIN} />
        </Field>
        <details open={!!client}>
          <summary className="w-fit cursor-pointer text-muted">
            {t("If Sika has to be registered there by hand")}
          </summary>
          <div className="mt-4 flex flex-col gap-4">
            <Field label={t("Issuer")}>
              <input name="issuer" defaultValue={client?.issuer ?? ""} placeholder="https://" {...PLAIN} />
            </Field>
            <Field label={t("Client ID")}>
              <input name="client_id" defaultValue={client?.client_id ?? ""} {...PLAIN} />
            </Field>
            <Field label={t("Client secret")}>
              <input name="client_secret" data-secret defaultValue={client?.client_secret ?? ""} {...PLAIN} />
            </Field>
          </div>
        </details>
      </Way>
    </>
  );
}

export function McpDialog({ name, entry, onClose }: { name?: string; entry?: Entry; onClose: () => void }) {
  const own = entry?.command ? "command" : "url";
  const [way, setWay] = useState<string>(own);
  const ways = { url: "URL", command: t("Command") };

  function entryIn(values: Values): Entry {
    const url = values.raw("url").trim();
    // The server works out the type of a new address.
    const type = url === entry?.url ? entry.type : undefined;
    return way === "url"
      ? { ...entry, type, url, headers: pairsIn(values, "headers", ":"), ...userAuthIn(values) }
      : {
          ...entry,
          command: values.raw("command").trim(),
          args: linesOf(values.raw("args")),
          env: pairsIn(values, "env", "="),
        };
  }

  async function save(values: Values) {
    const given =
      way === "json"
        ? pastedServers(values.raw("json"))
        : { [name ?? values.raw("name").trim()]: entryIn(values) };
    const [first = "", ...others] = Object.keys(given);
    const renamed = name && !others.length ? { [name]: first } : undefined;
    await changeServers((servers) => {
      const taken = Object.keys(given).find((other) => other !== name && Object.hasOwn(servers, other));
      if (taken)
        throw invalid(way === "json" ? "json" : "name", t("The name {name} is taken.", { name: taken }));
      return replaced(servers, name, given);
    }, renamed);
  }

  const secrets = name && t("A value shown as *** is kept, unless you change the address or the program.");
  const code = { ...PLAIN, className: "font-mono" };
  return (
    <FormDialog title={name ?? t("Add a server")} submit={t("Save")} onSubmit={save} onClose={onClose}>
      <Segments<string>
        name="way"
        label={t("Kind")}
        options={{ ...(entry ? { [own]: ways[own] } : ways), json: "JSON" }}
        value={way}
        onChange={setWay}
      />
      {!name && (
        <Way isChosen={way !== "json"}>
          <Field label={t("Name")}>
            <input name="name" required {...PLAIN} />
          </Field>
        </Way>
      )}
      <Way isChosen={way === "url"}>
        <Field label={t("Address")}>
          <input
            name="url"
            data-secret
            defaultValue={entry?.url}
            placeholder="https://example.com/mcp"
            required
            {...PLAIN}
          />
        </Field>
        <Field label={t("Headers, one a line")} hint={secrets}>
          <textarea
            name="headers"
            data-secret
            rows={3}
            defaultValue={asLines(entry?.headers, ": ")}
            placeholder="Authorization: Bearer …"
            {...code}
          />
        </Field>
        <UserAuthFields entry={entry} />
      </Way>
      <Way isChosen={way === "command"}>
        <Field label={t("Program")} hint={t("It runs on the server, outside the sandbox.")}>
          <input name="command" defaultValue={entry?.command} placeholder="npx" required {...code} />
        </Field>
        <Field label={t("Arguments, one a line")}>
          <textarea
            name="args"
            data-secret
            rows={3}
            defaultValue={[entry?.args ?? []].flat().join("\n")}
            {...code}
          />
        </Field>
        <Field label={t("Environment variables, one a line")} hint={secrets}>
          <textarea
            name="env"
            data-secret
            rows={2}
            defaultValue={asLines(entry?.env, "=")}
            placeholder="API_KEY=…"
            {...code}
          />
        </Field>
      </Way>
      <Way isChosen={way === "json"}>
        <Field
          label={t("Configuration")}
          hint={secrets || t("A block from a server's own instructions works as it is.")}
        >
          <textarea
            name="json"
            data-secret
            rows={10}
            defaultValue={name && JSON.stringify({ [name]: entry }, null, 2)}
            placeholder={EXAMPLE}
            required
            {...code}
          />
        </Field>
      </Way>
    </FormDialog>
  );
}
