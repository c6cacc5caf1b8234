import { type QueryKey, useQuery } from "@tanstack/react-query";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { GroupName, RecipientsOut } from "~/lib/schemas";
import { CancelButton, Dialog } from "~/ui/dialog";
import { Checkbox, Field, Form, type Values } from "~/ui/form";
import { Loaded } from "~/ui/notice";

interface RecipientsProps {
  name: string;
  /** What sharing lets them do. */
  about: string;
  route: string;
  /** The list that shows what is shared. */
  stale: QueryKey;
  onClose: () => void;
}

/** Sets whom an agent or a skill is shared with. It keeps no draft, which could bring back a share that has ended. */
export function RecipientsDialog({ name, about, route, stale, onClose }: RecipientsProps) {
  const current = useQuery({
    queryKey: [route],
    queryFn: () => Promise.all([api.get<RecipientsOut>(route), api.get<GroupName[]>("/groups")]),
    gcTime: 0,
  });

  async function save(values: Values) {
    const emails = values.raw("emails").match(/[^\s,;，；]+/g) ?? [];
    await api.put(route, { emails, group_ids: values.all("group_ids") });
    await refresh(stale);
    onClose();
  }

  return (
    <Dialog title={t("Share “{name}” with", { name })} onClose={onClose}>
      <Loaded query={current}>
        {([{ emails, group_ids }, groups]) => (
          <Form submit={t("Save")} onSubmit={save} actions={<CancelButton onClick={onClose} />}>
            <p className="text-muted">{about}</p>
            <Field
              label={t("These people")}
              hint={t("Their emails, one on each line. Delete a line to stop sharing.")}
            >
              <textarea
                // It is not there yet when the dialog takes the focus.
                autoFocus
                name="emails"
                rows={4}
                defaultValue={emails.join("\n")}
                spellCheck={false}
                autoCapitalize="none"
              />
            </Field>
            {groups.length > 0 && (
              <fieldset className="min-w-0">
                <legend className="mb-1.5 font-medium">{t("These groups")}</legend>
                <div className="grid gap-x-4 gap-y-1 wrap-anywhere sm:grid-cols-2">
                  {groups.map((group) => (
                    <Checkbox
                      key={group.group_id}
                      name="group_ids"
                      value={group.group_id}
                      label={group.name}
                      defaultChecked={group_ids.includes(group.group_id)}
                    />
                  ))}
                </div>
              </fieldset>
            )}
          </Form>
        )}
      </Loaded>
    </Dialog>
  );
}
