// What the server's skills and users' skills have in common on the page.

import { useMutation, useQuery } from "@tanstack/react-query";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { skillsQuery, userSkillsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import type { Problem, Requirement } from "~/lib/schemas";
import { CancelButton, Dialog, useDialogDraft } from "~/ui/dialog";
import { FileButton } from "~/ui/file-button";
import { Field, Form, type Values } from "~/ui/form";
import { FailureDetails, Loaded, Notice } from "~/ui/notice";

const TEMPLATE = `---\nname: my-skill\ndescription: ${t("What it does, and when to use it.")}\n---\n\n`;

/** A change to one list can free or take a name in the other. */
export const refreshSkills = () => refresh(skillsQuery.queryKey, userSkillsQuery.queryKey);

export function useUpload(route: string) {
  return useMutation({
    async mutationFn(file: File) {
      const form = new FormData();
      form.append("files", file);
      await api.post(route, form);
      await refreshSkills();
    },
  });
}

export function InstallButton({ uploading }: { uploading: ReturnType<typeof useUpload> }) {
  return (
    <FileButton
      label={t("Install from a file")}
      accept=".skill,.zip"
      busy={uploading.isPending}
      onPick={([file]) => uploading.mutate(file)}
    />
  );
}

export function MissingNeeds({ missing }: { missing: Requirement[] }) {
  const needs = missing.map(({ name }) => name || t("the network")).join(", ");
  return (
    needs && (
      <p className="text-warning wrap-anywhere">{t("The sandbox lacks what it needs: {needs}", { needs })}</p>
    )
  );
}

export function SkillProblems({ problems }: { problems: Problem[] }) {
  return problems.map(({ path, error, has_fallback }) => (
    <Notice key={path} tone="warning">
      <p className="font-medium">{path}</p>
      <p>
        {has_fallback
          ? t("The sandbox lacks what this skill needs, so the built-in one is used.")
          : t("This skill could not be loaded.")}
      </p>
      <FailureDetails details={error} />
    </Notice>
  ));
}

interface EditorProps {
  title: string;
  /** The route that gives its `content`. None for a new skill. */
  source?: string;
  hint?: string;
  onSave: (content: string) => Promise<unknown>;
  onClose: () => void;
}

export function SkillEditor({ title, source, hint, onSave, onClose }: EditorProps) {
  // A user's skill can have the name of the server's, and must not get its draft.
  const { draftKey, discard } = useDialogDraft(source ?? title, onClose);
  const saved = useQuery({
    queryKey: ["skill", source],
    queryFn: async () => (source ? (await api.get<{ content: string }>(source)).content : TEMPLATE),
    gcTime: 0,
  });

  async function save(values: Values) {
    await onSave(values.raw("content"));
    await refreshSkills();
    onClose();
  }

  return (
    <Dialog title={title} onClose={discard}>
      <Loaded query={saved}>
        {(content) => (
          <Form
            submit={t("Save")}
            onSubmit={save}
            draftKey={draftKey}
            actions={<CancelButton onClick={discard} />}
          >
            <Field label="SKILL.md" hint={hint}>
              <textarea
                name="content"
                rows={16}
                defaultValue={content}
                spellCheck={false}
                className="font-mono"
                required
              />
            </Field>
          </Form>
        )}
      </Loaded>
    </Dialog>
  );
}
