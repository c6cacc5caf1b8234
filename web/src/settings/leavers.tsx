// What an admin does with the work of a user who leaves.

import { useState } from "react";
import { toast } from "sonner";
import { useMe } from "~/auth/session";
import { AUTH, api } from "~/lib/api";
import { queries } from "~/lib/cache";
import { sentences, t } from "~/lib/i18n";
import type { Transferred, UserOut } from "~/lib/schemas";
import { FormDialog } from "~/ui/dialog";
import { Field, type Values } from "~/ui/form";

interface LeaverProps {
  user: UserOut;
  users: UserOut[];
  onClose: () => void;
}

export const heirsOf = (user: UserOut, users: UserOut[]) =>
  users.filter((other) => other !== user && !other.disabled);

function HeirField({ user, users, label }: Omit<LeaverProps, "onClose"> & { label: string }) {
  const heirs = heirsOf(user, users);
  const me = useMe();
  const [first] = useState(
    heirs.find(({ id }) => id === me.id) ?? heirs.find((one) => one.system_role === "admin"),
  );
  return (
    heirs.length > 0 && (
      <Field label={label}>
        <select name="to_user_id" defaultValue={first?.id}>
          {heirs.map(({ id, email }) => (
            <option key={id} value={id}>
              {email}
            </option>
          ))}
        </select>
      </Field>
    )
  );
}

export function TransferDialog({ user, users, onClose }: LeaverProps) {
  async function transfer(values: Values) {
    const given = await api.post<Transferred>(`${AUTH}/users/${user.id}/transfer`, {
      to_user_id: values.raw("to_user_id"),
    });
    toast.success(
      t(
        "Handed on. Chats: {threads}, projects: {projects}, agents: {agents}, skills: {skills}, schedules: {schedules}.",
        { ...given },
      ),
    );
    await queries.invalidateQueries();
  }

  return (
    <FormDialog
      title={t("Hand on the work of {email}", { email: user.email })}
      submit={t("Hand on")}
      onSubmit={transfer}
      onClose={onClose}
    >
      <p className="text-muted">
        {t(
          "Their chats, files, projects, agents, skills and schedules go to someone else. Their runs are stopped, and their schedules are paused.",
        )}
      </p>
      <HeirField user={user} users={users} label={t("To")} />
    </FormDialog>
  );
}

export function DeleteUserDialog({ user, users, onClose }: LeaverProps) {
  const isMe = user.id === useMe().id;

  async function remove(values: Values) {
    const heir = values.text("to_user_id");
    await api.delete(`${AUTH}/users/${user.id}${heir ? `?to_user_id=${heir}` : ""}`);
    await queries.invalidateQueries();
  }

  return (
    <FormDialog
      title={t("Delete “{name}”?", { name: user.email })}
      submit={t("Delete")}
      isDestructive
      onSubmit={remove}
      onClose={onClose}
    >
      <p className="text-muted">
        {sentences(
          isMe
            ? t(
                "This is your own account. You will be logged out, and your chats and files will be gone for good.",
              )
            : t("All their chats and files will be gone for good. Disabling the account keeps them."),
          t("Shared projects, agents and skills are kept, and so are links with what they show."),
        )}
      </p>
      <HeirField user={user} users={users} label={t("What is kept goes to")} />
    </FormDialog>
  );
}
