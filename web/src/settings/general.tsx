import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { toast } from "sonner";
import { NewPasswordField } from "~/auth/fields";
import { setupStatusQuery, useMe } from "~/auth/session";
import { AUTH, api } from "~/lib/api";
import { LANGUAGES, language, setLanguage, t } from "~/lib/i18n";
import { useStored } from "~/lib/stored";
import { THEMES, theme } from "~/lib/theme";
import { Button, buttonStyle } from "~/ui/button";
import { FormDialog } from "~/ui/dialog";
import { Checkbox, Field, Segments, type Values } from "~/ui/form";
import { Row, Rows, Section } from "~/ui/section";

export function GeneralSettings() {
  const me = useMe();
  const hasLogins = useQuery(setupStatusQuery).data?.auth_enabled;
  const [isChanging, setChanging] = useState(false);

  async function changePassword(values: Values) {
    await api.post(`${AUTH}/change-password`, {
      current_password: values.raw("current_password"),
      new_password: values.raw("new_password"),
      revoke_tokens: values.has("revoke_tokens"),
    });
    toast.success(t("The password is changed."));
  }

  return (
    <>
      <Section title={t("Appearance")} about={t("For this browser.")}>
        <Rows>
          <Row title={t("Theme")}>
            <Segments label={t("Theme")} options={THEMES} value={useStored(theme)} onChange={theme.set} />
          </Row>
          <Row title={t("Language")}>
            <Segments label={t("Language")} options={LANGUAGES} value={language} onChange={setLanguage} />
          </Row>
        </Rows>
      </Section>
      {hasLogins && (
        <Section title={t("Account")}>
          <Rows>
            <Row title={t("Email")} detail={me.email} />
            {me.usesSignOn ? (
              <Row title={t("Password")} detail={t("You log in with single sign-on.")} />
            ) : (
              <Row title={t("Password")} detail={t("Changing it logs you out everywhere else.")}>
                <Button onClick={() => setChanging(true)}>{t("Change password")}</Button>
              </Row>
            )}
          </Rows>
        </Section>
      )}
      <Section
        title={t("Your work")}
        about={t("Your chats, files, projects, agents, skills, schedules and memory, as one zip file.")}
        action={
          <a href={`/api${AUTH}/me/export`} download className={buttonStyle()}>
            {t("Export")}
          </a>
        }
      />
      {isChanging && (
        <FormDialog
          title={t("Change password")}
          submit={t("Save")}
          onSubmit={changePassword}
          onClose={() => setChanging(false)}
        >
          <Field label={t("Current password")}>
            <input name="current_password" type="password" autoComplete="current-password" required />
          </Field>
          <NewPasswordField name="new_password" label={t("New password")} />
          <Checkbox name="revoke_tokens" label={t("Also revoke my API tokens")} />
        </FormDialog>
      )}
    </>
  );
}
