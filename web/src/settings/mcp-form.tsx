import { useState } from "react";
import { api, type Refined } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { McpConfig } from "~/lib/schemas";
import { FormDialog } from "~/ui/dialog";
import { Field, Segments, type Values } from "~/ui/form";

interface Entry {
  url?: string;
  headers?: Record<string, string>;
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
export async function changeServers(change: (servers: Servers) => Servers) {
  await api.put("/mcp/config", { mcp_servers: change(await readServers()) });
  await refresh(MCP);
}

const linesOf = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);

function pairsIn(text: string, separator: string) {
  const pairs = linesOf(text).map((line, index) => {
    const at = line.indexOf(separator);
    if (at < 1)
      throw new Error(
        t("Line {line} needs a name, “{separator}” and a value.", { line: index + 1, separator }),
      );
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
  return Object.fromEntries(pairs);
}

const asLines = (pairs: Record<string, string> | undefined, separator: string) =>
  Object.entries(pairs ?? {})
    .map((pair) => pair.join(separator))
    .join("\n");

function pastedServers(json: string): Servers {
  try {
    const pasted = JSON.parse(json);
    return pasted.mcpServers ?? pasted.servers ?? pasted;
  } catch (error) {
    throw new Error(`${t("{name} is not valid JSON.", { name: t("The text") })} ${(error as Error).message}`);
  }
}

export function McpDialog({ name, entry, onClose }: { name?: string; entry?: Entry; onClose: () => void }) {
  const own = entry?.command ? "command" : "url";
  const [way, setWay] = useState<string>(own);
  const ways = { url: "URL", command: t("Command") };

  function entryIn(values: Values): Entry {
    return way === "url"
      ? { ...entry, url: values.raw("url").trim(), headers: pairsIn(values.raw("headers"), ":") }
      : {
          ...entry,
          command: values.raw("command").trim(),
          args: linesOf(values.raw("args")),
          env: pairsIn(values.raw("env"), "="),
        };
  }

  async function save(values: Values) {
    const given =
      way === "json"
        ? pastedServers(values.raw("json"))
        : { [name ?? values.raw("name").trim()]: entryIn(values) };
    await changeServers((servers) => {
      const taken = Object.keys(given).find((other) => other !== name && Object.hasOwn(servers, other));
      if (taken) throw new Error(t("The name {name} is taken.", { name: taken }));
      return { ...servers, ...given };
    });
  }

  const secrets = name && t("A value shown as *** is kept as it is.");
  const text = { autoComplete: "off", autoCapitalize: "none", spellCheck: false };
  const code = { ...text, className: "font-mono" };
  return (
    <FormDialog title={name ?? t("Add a server")} submit={t("Save")} onSubmit={save} onClose={onClose}>
      <Segments<string>
        label={t("Kind")}
        options={{ ...(entry ? { [own]: ways[own] } : ways), json: "JSON" }}
        value={way}
        onChange={setWay}
      />
      {way !== "json" && !name && (
        <Field label={t("Name")}>
          <input name="name" required {...text} />
        </Field>
      )}
      {way === "url" && (
        <>
          <Field label={t("Address")}>
            <input
              name="url"
              defaultValue={entry?.url}
              placeholder="https://example.com/mcp"
              required
              {...text}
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
        </>
      )}
      {way === "command" && (
        <>
          <Field label={t("Program")} hint={t("It runs on the server, outside the sandbox.")}>
            <input name="command" defaultValue={entry?.command} placeholder="npx" required {...code} />
          </Field>
          <Field label={t("Arguments, one a line")}>
            <textarea name="args" rows={3} defaultValue={[entry?.args ?? []].flat().join("\n")} {...code} />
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
        </>
      )}
      {way === "json" && (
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
      )}
    </FormDialog>
  );
}
