import { useQuery } from "@tanstack/react-query";
import { Brain, Download } from "lucide-react";
import { useState } from "react";
import { toast } from "sonner";
import { Link } from "wouter";
import { ApiError, api } from "~/lib/api";
import { saveFile } from "~/lib/browser";
import { refresh, useAction } from "~/lib/cache";
import { memoryQuery } from "~/lib/catalog";
import { formatDate } from "~/lib/format";
import { t } from "~/lib/i18n";
import type { FactOut, MemoryOut } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { FormDialog } from "~/ui/dialog";
import { FileButton } from "~/ui/file-button";
import { Field, Form, Switch, type Values } from "~/ui/form";
import { Empty, Loaded, Notice } from "~/ui/notice";
import { Rows, Section } from "~/ui/section";
import { discardFormDraft } from "~/ui/use-form-draft";
import { AddButton, RowMenu } from "./parts";

const reload = () => refresh(memoryQuery.queryKey);

/** A refusal of an import names a part of the request, where the person knows only a file. */
function aboutFile(error: ApiError) {
  if (error.status === 413) return new Error(t("This file is larger than this server allows."));
  if (error.code === "string_too_long") return new Error(t("A text in this file is too long."));
  return error.status === 422 ? new Error(t("This file is not an exported memory.")) : error;
}

export function MemorySettings() {
  return <Loaded query={useQuery(memoryQuery)}>{(memory) => <MemoryPage memory={memory} />}</Loaded>;
}

function MemoryPage({ memory }: { memory: MemoryOut }) {
  const switching = useAction((enabled: boolean) => api.patch("/memory", { enabled }), memoryQuery.queryKey);
  const server = useQuery({
    queryKey: ["memory-config"],
    queryFn: () => api.get<{ enabled: boolean }>("/memory/config"),
  });
  const [importing, askToImport] = useState<File>();
  // The form outlives a save, and what is typed after that is a draft of the new text.
  const draftKey = `instructions ${memory.instructions}`;

  async function saveInstructions(values: Values) {
    await api.patch("/memory", { instructions: values.raw("instructions").trim() });
    discardFormDraft(draftKey);
    await reload();
    toast.success(t("Saved"));
  }

  async function importFile(file: File) {
    const content = await new Response(file).json().catch(() => {
      throw new Error(t("This file is not JSON."));
    });
    await api.post("/memory/import", content).catch((error) => Promise.reject(aboutFile(error)));
    await reload();
  }

  const actions = (
    <>
      <FileButton label={t("Import")} accept=".json" onPick={([file]) => askToImport(file)} />
      <Button onClick={() => saveFile("memory.json", new Blob([JSON.stringify(memory, null, 2)]))}>
        <Download />
        {t("Export")}
      </Button>
      <AddButton label={t("New fact")} editor={(close) => <FactDialog onClose={close} />} />
    </>
  );
  return (
    <>
      <Section
        title={t("Memory")}
        about={t("What the agent knows about you in every chat. Only you can see it.")}
        action={<Switch label={t("Memory")} isOn={memory.enabled} onChange={switching.mutate} />}
      >
        {server.data?.enabled === false && (
          <Notice tone="warning">{t("An admin has switched memory off for everyone.")}</Notice>
        )}
        <Form submit={t("Save")} onSubmit={saveInstructions} actions={<span />} draftKey={draftKey}>
          <Field label={t("Personal instructions")} hint={t("How the agent should answer you.")}>
            <textarea
              key={memory.instructions}
              name="instructions"
              rows={4}
              maxLength={8000}
              defaultValue={memory.instructions}
            />
          </Field>
        </Form>
      </Section>
      <Section title={t("Facts")} action={actions}>
        <Rows
          empty={
            <Empty icon={Brain} title={t("Nothing is remembered yet")}>
              {t("Tell the agent to remember something, and it will be here.")}
            </Empty>
          }
        >
          {memory.facts.map((fact) => (
            <FactRow key={fact.id} fact={fact} />
          ))}
        </Rows>
      </Section>
      {importing && (
        <FormDialog
          title={t("Import")}
          submit={t("Import")}
          isDestructive={memory.facts.length > 0}
          onSubmit={() => importFile(importing)}
          onClose={() => askToImport(undefined)}
        >
          <p className="text-muted">
            {t(
              "The facts in {name} will replace all of these. If it has personal instructions, they replace yours.",
              { name: importing.name },
            )}
          </p>
        </FormDialog>
      )}
    </>
  );
}

function FactRow({ fact }: { fact: FactOut }) {
  const origins: Record<string, string> = {
    manual: t("Added by you"),
    import: t("Imported"),
    unknown: t("Imported"),
  };
  return (
    <li className="flex items-center gap-2 px-4 py-3">
      <div className="min-w-0 grow">
        <p className="wrap-anywhere">{fact.content}</p>
        <p className="mt-0.5 text-xs text-muted">
          {origins[fact.source] ?? (
            <Link to={`/chat/${encodeURIComponent(fact.source)}`} className="link">
              {t("From a chat")}
            </Link>
          )}
          {` · ${formatDate(fact.updatedAt)}`}
        </p>
      </div>
      <RowMenu
        name={fact.content.slice(0, 60)}
        editor={(close) => <FactDialog fact={fact} onClose={close} />}
        warning={t("New chats will not know it. Those that were told it keep what was said.")}
        onDelete={() => api.delete(`/memory/facts/${fact.id}`).then(reload)}
      />
    </li>
  );
}

function FactDialog({ fact, onClose }: { fact?: FactOut; onClose: () => void }) {
  async function save(values: Values) {
    const body = { content: values.text("content") };
    if (!body.content) throw new ApiError(422, t("This must be filled in."), "missing", "content");
    await (fact ? api.patch(`/memory/facts/${fact.id}`, body) : api.post("/memory/facts", body));
    await reload();
  }
  return (
    <FormDialog title={fact ? t("Edit") : t("New fact")} submit={t("Save")} onSubmit={save} onClose={onClose}>
      <Field label={t("Fact")}>
        <textarea name="content" rows={3} maxLength={4000} defaultValue={fact?.content} required />
      </Field>
    </FormDialog>
  );
}
