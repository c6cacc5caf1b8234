import { useQuery } from "@tanstack/react-query";
import { ArrowRightLeft, Download, Pencil, Trash2 } from "lucide-react";
import { useState } from "react";
import { toast } from "sonner";
import { EmailField, NewPasswordField } from "~/auth/fields";
import { meQuery, signOnQuery, useMe } from "~/auth/session";
import { AUTH, api } from "~/lib/api";
import { download } from "~/lib/browser";
import { refresh } from "~/lib/cache";
import { agentListQuery } from "~/lib/catalog";
import { formatDate } from "~/lib/format";
import { t } from "~/lib/i18n";
import type { UserOut } from "~/lib/schemas";
import { FormDialog } from "~/ui/dialog";
import { Checkbox, Field, type Values } from "~/ui/form";
import { MenuItem, MoreMenu } from "~/ui/menu";
import { Badge, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { GroupSettings } from "./groups";
import { DeleteUserDialog, heirsOf, TransferDialog } from "./leavers";
import { AddButton } from "./parts";

const PATH = `${AUTH}/users`;

const changed = () => refresh([PATH], meQuery.queryKey, agentListQuery.queryKey);
const roleIn = (values: Values) => (values.has("admin") ? "admin" : "user");

export function UserSettings() {
  const query = useQuery({ queryKey: [PATH], queryFn: () => api.get<{ users: UserOut[] }>(PATH) });
  return (
    <>
      <Section
        title={t("Users")}
        about={t(
          "Each has their own chats and files. An admin can export or hand on those, and that is logged.",
        )}
        action={<AddButton label={t("Add a user")} editor={(close) => <NewUserDialog onClose={close} />} />}
      >
        <Loaded query={query}>
          {({ users }) => (
            <Rows>
              {users.map((user) => (
                <UserRow key={user.id} user={user} users={users} />
              ))}
            </Rows>
          )}
        </Loaded>
      </Section>
      {query.data && <GroupSettings users={query.data.users} />}
    </>
  );
}

function UserRow({ user, users }: { user: UserOut; users: UserOut[] }) {
  const me = useMe();
  const [dialog, setDialog] = useState<"edit" | "transfer" | "delete">();
  const props = { user, users, onClose: () => setDialog(undefined) };
  return (
    <Row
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
      <MoreMenu about={user.email}>
        <MenuItem icon={Pencil} onSelect={() => setDialog("edit")}>
          {t("Edit")}
        </MenuItem>
        {user.id !== me.id && (
          <MenuItem icon={Download} onSelect={() => download(`/api${PATH}/${user.id}/export`)}>
            {t("Export their work")}
          </MenuItem>
        )}
        {heirsOf(user, users).length > 0 && (
          <MenuItem icon={ArrowRightLeft} onSelect={() => setDialog("transfer")}>
            {t("Hand on their work")}
          </MenuItem>
        )}
        <MenuItem icon={Trash2} isDestructive onSelect={() => setDialog("delete")}>
          {t("Delete")}
        </MenuItem>
      </MoreMenu>
      {dialog === "edit" && <UserDialog {...props} />}
      {dialog === "transfer" && <TransferDialog {...props} />}
      {dialog === "delete" && <DeleteUserDialog {...props} />}
    </Row>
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
      revoke_tokens: values.has("revoke_tokens"),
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
      <Checkbox name="revoke_tokens" label={t("Revoke their API tokens")} />
    </FormDialog>
  );
}
