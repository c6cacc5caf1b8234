import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useSearchParams } from "wouter";
import { AUTH, api } from "~/lib/api";
import { t } from "~/lib/i18n";
import { buttonStyle } from "~/ui/button";
import { Checkbox, Field, Form, type Values } from "~/ui/form";
import { Notice } from "~/ui/notice";
import { AuthCard } from "./card";
import { EmailField, NewPasswordField } from "./fields";
import { loggedIn, nextPath, setupStatusQuery, signOnQuery, wasLoggedIn } from "./session";

function signOnFault(code: string) {
  if (code === "sso_not_allowed") return t("That account may not use this server. Ask an admin to add you.");
  if (code === "sso_account_exists")
    return t("Your email already has an account here. Log in with its password.");
  return t("Single sign-on failed. Try again, or ask an admin to look at the server's log.");
}

export function LoginPage() {
  const [search] = useSearchParams();
  const [isNew, setNew] = useState(false);
  const providers = useQuery(signOnQuery).data ?? [];
  const canRegister = useQuery(setupStatusQuery).data?.registration_enabled;
  const fault = search.get("error");

  async function enter(values: Values) {
    const [email, password, remember] = [values.raw("email"), values.raw("password"), values.has("remember")];
    await (isNew
      ? api.post(`${AUTH}/register`, { email, password, remember_me: remember })
      : api.post(
          `${AUTH}/login/local`,
          new URLSearchParams({ username: email, password, remember_me: `${remember}` }),
        ));
    await loggedIn();
  }

  return (
    <AuthCard title={isNew ? t("Create an account") : t("Log in to Sika")}>
      {fault && <Notice tone="danger">{signOnFault(fault)}</Notice>}
      {!fault && wasLoggedIn() && <Notice>{t("Your login has ended. Log in again to go on.")}</Notice>}
      {!fault && !wasLoggedIn() && nextPath(search).startsWith("/share/") && (
        <Notice>{t("Log in to open this link. It is not public, or it has been revoked.")}</Notice>
      )}
      {providers.length > 0 && (
        <div className="flex flex-col gap-2">
          {providers.map(({ id, display_name }) => (
            <a
              key={id}
              href={`/api${AUTH}/oauth/${encodeURIComponent(id)}?next=${nextPath(search)}`}
              className={buttonStyle()}
            >
              {t("Continue with {name}", { name: display_name })}
            </a>
          ))}
          <p className="mt-3 flex items-center gap-3 text-xs text-muted before:grow before:border-t before:border-line after:grow after:border-t after:border-line">
            {t("or")}
          </p>
        </div>
      )}
      <Form submit={isNew ? t("Create account") : t("Log in")} onSubmit={enter} draftKey="login">
        <EmailField />
        {isNew ? (
          <NewPasswordField />
        ) : (
          <Field label={t("Password")}>
            <input name="password" type="password" autoComplete="current-password" required />
          </Field>
        )}
        <Checkbox name="remember" label={t("Keep me logged in")} defaultChecked />
      </Form>
      {canRegister && (
        <button type="button" className="link self-center" onClick={() => setNew(!isNew)}>
          {isNew ? t("I already have an account") : t("Create an account")}
        </button>
      )}
    </AuthCard>
  );
}
