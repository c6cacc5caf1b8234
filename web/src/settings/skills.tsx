import { useMutation, useQuery } from "@tanstack/react-query";
import { Blocks } from "lucide-react";
import { useMe } from "~/auth/session";
import { api } from "~/lib/api";
import { refresh, useAction } from "~/lib/cache";
import { skillsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import { BAD_SKILL_NAME } from "~/lib/refusals/settings";
import type { CustomSkillOut, Requirement, SkillOut } from "~/lib/schemas";
import { CancelButton, Dialog, useDialogDraft } from "~/ui/dialog";
import { FileButton } from "~/ui/file-button";
import { Field, Form, invalid, Switch, type Values } from "~/ui/form";
import { Badge, Empty, Failure, FailureDetails, Loaded, Notice } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu } from "./parts";

const TEMPLATE = `---\nname: my-skill\ndescription: ${t("What it does, and when to use it.")}\n---\n\n`;

const needOf = ({ name }: Requirement) => name || t("the network");

const customPath = (name: string) => `/skills/custom/${encodeURIComponent(name)}`;

export function SkillSettings() {
  const { isAdmin } = useMe();
  const switching = useAction(
    ({ name, enabled }: SkillOut) => api.put(`/skills/${encodeURIComponent(name)}`, { enabled }),
    skillsQuery.queryKey,
  );
  const installing = useMutation({
    async mutationFn(file: File) {
      const form = new FormData();
      form.append("files", file);
      await api.post("/skills/upload", form);
      await refresh(skillsQuery.queryKey);
    },
  });

  const actions = (
    <>
      <FileButton
        label={t("Install from a file")}
        accept=".skill,.zip"
        busy={installing.isPending}
        onPick={([file]) => installing.mutate(file)}
      />
      <AddButton label={t("New skill")} editor={(close) => <SkillDialog onClose={close} />} />
    </>
  );
  return (
    <Section
      title={t("Skills")}
      about={t("Know-how that the agent reads when a task calls for it.")}
      action={isAdmin && actions}
    >
      <Failure error={installing.error} />
      <Loaded query={useQuery(skillsQuery)}>
        {({ skills, problems }) => (
          <>
            {isAdmin &&
              problems.map(({ path, error, has_fallback }) => (
                <Notice key={path} tone="warning">
                  <p className="font-medium">{path}</p>
                  <p>
                    {has_fallback
                      ? t("The sandbox lacks what this skill needs, so the built-in one is used.")
                      : t("This skill could not be loaded.")}
                  </p>
                  <FailureDetails details={error} />
                </Notice>
              ))}
            <Rows empty={<Empty icon={Blocks} title={t("No skills yet")} />}>
              {skills.map((skill) => (
                <Row
                  key={skill.name}
                  title={skill.name}
                  detail={skill.description}
                  more={
                    skill.missing.length > 0 && (
                      <p className="text-warning">
                        {t("The sandbox lacks what it needs: {needs}", {
                          needs: skill.missing.map(needOf).join(", "),
                        })}
                      </p>
                    )
                  }
                  badges={skill.editable && <Badge>{t("Custom")}</Badge>}
                >
                  {isAdmin && skill.editable && (
                    <RowMenu
                      name={skill.name}
                      editor={(close) => <SkillDialog name={skill.name} onClose={close} />}
                      warning={t("Its files will be gone for good.")}
                      onDelete={() =>
                        api.delete(customPath(skill.name)).then(() => refresh(skillsQuery.queryKey))
                      }
                    />
                  )}
                  {isAdmin ? (
                    <Switch
                      label={skill.name}
                      isOn={skill.enabled}
                      onChange={(enabled) => switching.mutate({ ...skill, enabled })}
                    />
                  ) : (
                    !skill.enabled && <Badge>{t("Off")}</Badge>
                  )}
                </Row>
              ))}
            </Rows>
          </>
        )}
      </Loaded>
    </Section>
  );
}

function SkillDialog({ name, onClose }: { name?: string; onClose: () => void }) {
  const title = name ?? t("New skill");
  const { draftKey, discard } = useDialogDraft(title, onClose);
  const taken = useQuery(skillsQuery).data?.skills.map((skill) => skill.name);
  const source = useQuery({
    queryKey: ["skill", name],
    queryFn: async () => (name ? (await api.get<CustomSkillOut>(customPath(name))).content : TEMPLATE),
    gcTime: 0,
  });

  async function save(values: Values) {
    const content = values.raw("content");
    const target = name ?? content.match(/^name:[ \t]*["']?([^"'\s]+)/m)?.[1];
    if (!target) throw invalid("content", t("The text needs a line such as “name: my-skill” at its top."));
    // The name becomes part of a URL, where these would lead to another route.
    if (!name && /[/.]/.test(target)) throw invalid("content", t(BAD_SKILL_NAME));
    if (!name && taken?.includes(target))
      throw invalid("content", t("The name {name} is taken.", { name: target }));
    await api.put(customPath(target), { content });
    await refresh(skillsQuery.queryKey);
    onClose();
  }

  return (
    <Dialog title={title} onClose={discard}>
      <Loaded query={source}>
        {(content) => (
          <Form
            submit={t("Save")}
            onSubmit={save}
            draftKey={draftKey}
            actions={<CancelButton onClick={discard} />}
          >
            <Field label="SKILL.md">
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
