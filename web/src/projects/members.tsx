import { useQuery } from "@tanstack/react-query";
import { useLocation } from "wouter";
import { useMe } from "~/auth/session";
import { useIsAlone } from "~/auth/team";
import { api } from "~/lib/api";
import { refresh, useAction } from "~/lib/cache";
import { projectsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import type { MemberList, ProjectOut } from "~/lib/schemas";
import { AddButton } from "~/settings/parts";
import { Button } from "~/ui/button";
import { FormDialog } from "~/ui/dialog";
import { Field, type Values } from "~/ui/form";
import { Badge, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";

export const ROLES = { owner: t("Owner"), editor: t("Can edit"), reader: t("Can read") };

export function Members({ project }: { project: ProjectOut }) {
  const route = `/projects/${project.project_id}/members`;
  const [me, isOwner] = [useMe().email, project.role === "owner"];
  const list = useQuery({ queryKey: [route], queryFn: () => api.get<MemberList>(route) });
  const [, navigate] = useLocation();
  const removing = useAction(
    async (userId: string) => {
      await api.delete(`${route}/${userId}`);
      if (!isOwner) navigate("/projects", { replace: true });
    },
    isOwner ? [route] : projectsQuery.queryKey,
  );

  const isAlone = useIsAlone();
  if (isAlone !== false) return null;

  async function share(values: Values) {
    await api.post(route, { email: values.raw("email"), role: values.raw("role") });
    await refresh([route]);
  }

  const editor = (close: () => void) => (
    <FormDialog title={t("Share")} submit={t("Share")} onSubmit={share} onClose={close}>
      <Field label={t("Email")}>
        <input name="email" type="email" autoComplete="off" required />
      </Field>
      <Field label={t("Role")}>
        <select name="role">
          <option value="reader">{ROLES.reader}</option>
          <option value="editor">{ROLES.editor}</option>
        </select>
      </Field>
    </FormDialog>
  );
  return (
    <Section
      title={t("People")}
      about={t("They share its files and instructions. Each person's chats stay their own.")}
      action={isOwner && <AddButton isPlain label={t("Share")} editor={editor} />}
    >
      <Loaded query={list}>
        {({ members }) => (
          <Rows>
            {members.map(({ user_id, email, role }) => (
              <Row key={user_id} title={email} badges={<Badge>{ROLES[role]}</Badge>}>
                {role !== "owner" && (isOwner || email === me) && (
                  <Button look="quiet" onClick={() => removing.mutate(user_id)}>
                    {isOwner ? t("Remove") : t("Leave")}
                  </Button>
                )}
              </Row>
            ))}
          </Rows>
        )}
      </Loaded>
    </Section>
  );
}
