import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { toast } from "sonner";
import { EmailField, NewPasswordField } from "~/auth/fields";
import { meQuery, signOnQuery, useMe } from "~/auth/session";
import { AUTH, api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { formatDate } from "~/lib/format";
import { t } from "~/lib/i18n";
import type { UserOut } from "~/lib/schemas";
import { FormDialog } from "~/ui/dialog";
import { Checkbox, Field, type Values } from "~/ui/form";
import { Badge, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu } from "./parts";

const PATH = `${AUTH}/users`;

const changed = () => refresh([PATH], meQuery.queryKey);
const roleIn = (values: Values) => (values.has("admin") ? "admin" : "user");

export function UserSettings() {
  const me = useMe();
  return (
    <Section
      title={t("Users")}
      about={t("Each has their own chats and files, which not even an admin can open here.")}
      action={<AddButton label={t("Add a user")} editor={(close) => <NewUserDialog onClose={close} />} />}
    >
      <Loaded query={useQuery({ queryKey: [PATH], queryFn: () => api.get<{ users: UserOut[] }>(PATH) })}>
        {({ users }) => (
          <Rows>
            {users.map((user) => (
              <Row
                key={user.id}
                title={user.email}
                detail={[t("Joined {date}", { date: formatDate(user.created_at) }), user.oauth_provider]
                  .filter(Boolean)
                  .join(" · ")}
                badges={
                  <>
                    {user.id === me.id && <Badge>{t("You")}</Badge>}
                    {user.system_role === "admin" && <Badge tone="good">{t("Admin")}</Badge>}
                    {user.disabled && <Badge tone="warning">{t("Disabled")}</Badge>}
                  </>
                }
              >
                <RowMenu
                  name={user.email}
                  editor={(close) => <UserDialog user={user} onClose={close} />}
                  warning={
                    user.id === me.id
                      ? t(
                          "This is your own account. You will be logged out, and your chats and files will be gone for good.",
                        )
                      : t(
                          "All their chats and files will be gone for good. Disabling the account keeps them.",
                        )
                  }
                  onDelete={() => api.delete(`${PATH}/${user.id}`).then(changed)}
                />
              </Row>
            ))}
          </Rows>
        )}
      </Loaded>
    </Section>
  );
}

function NewUserDialog({ onClose }: { onClose: () => void }) {
  const providers = useQuery(signOnQuery).data ?? [];
  const [provider, setProvider] = useState("");

  async function add(values: Values) {
    const login = provider ? { oauth_provider: provider } : { password: values.raw("password") };
    await api.post(PATH, { email: values.raw("email"), system_role: roleIn(values), ...login });
    await changed();
  }

  return (
    <FormDialog title={t("Add a user")} submit={t("Add")} onSubmit={add} onClose={onClose}>
      <EmailField autoComplete="off" />
      {providers.length > 0 && (
        <Field label={t("Logs in with")}>
          <select
            name="oauth_provider"
            value={provider}
            onChange={(event) => setProvider(event.target.value)}
          >
            <option value="">{t("Password")}</option>
            {providers.map(({ id, display_name }) => (
              <option key={id} value={id}>
                {display_name}
              </option>
            ))}
          </select>
        </Field>
      )}
      {!provider && <NewPasswordField />}
      <Checkbox name="admin" label={t("Admin")} />
    </FormDialog>
  );
}

function UserDialog({ user, onClose }: { user: UserOut; onClose: () => void }) {
  const isMe = user.id === useMe().id;

  async function save(values: Values) {
    const changes = {
      system_role: roleIn(values),
      disabled: values.has("disabled"),
      password: values.raw("password") || null,
    };
    await api.patch(`${PATH}/${user.id}`, changes);
    if (changes.password) toast.success(t("The password is changed."));
    if (isMe && changes.disabled) toast(t("Your account is disabled now."));
    else if (isMe && changes.system_role === "user") toast(t("You are no longer an admin."));
    await changed();
  }

  return (
    <FormDialog title={user.email} submit={t("Save")} onSubmit={save} onClose={onClose}>
      <div className="flex flex-col gap-1">
        <Checkbox name="admin" label={t("Admin")} defaultChecked={user.system_role === "admin"} />
        <Checkbox name="disabled" label={t("Disabled")} defaultChecked={user.disabled} />
      </div>
      {!user.oauth_provider && (
        <Field label={t("New password")} hint={t("Leave it empty to keep the present one.")}>
          <input name="password" type="password" autoComplete="new-password" minLength={8} />
        </Field>
      )}
    </FormDialog>
  );
}
