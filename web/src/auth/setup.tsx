import { useQuery } from "@tanstack/react-query";
import { Link, Redirect, useSearchParams } from "wouter";
import { ApiError, AUTH, api } from "~/lib/api";
import { modelsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import { ModelForm } from "~/settings/model-form";
import { Field, Form, type Values } from "~/ui/form";
import { AuthCard } from "./card";
import { EmailField, NewPasswordField } from "./fields";
import { loggedIn, setupStatusQuery, useMe } from "./session";

export function SetupPage() {
  const needsAdmin = useQuery(setupStatusQuery).data?.needs_setup;
  const me = useMe();
  if (me.isAdmin) return <ConnectModel />;
  return needsAdmin ? <CreateAdmin /> : <Redirect to="/" replace />;
}

/** Whoever sets the server up has no admin to ask, and can change its config. */
function tellOperator(error: Error) {
  if (!(error instanceof ApiError && error.code === "origin_not_allowed")) throw error;
  throw new Error(
    t(
      "Sika does not know {origin} as its address. Open its public one, or set server.public_url in config.yaml.",
      {
        origin: location.origin,
      },
    ),
  );
}

function CreateAdmin() {
  const token = useSearchParams()[0].get("token");

  async function create(values: Values) {
    const account = { email: values.raw("email"), password: values.raw("password") };
    await api
      .post(`${AUTH}/initialize`, { ...account, token: token ?? values.text("token") })
      .catch(tellOperator);
    await loggedIn();
  }

  return (
    <AuthCard
      title={t("Welcome to Sika")}
      about={t("Create the admin's account. You can add other people later.")}
      step={t("Step {step} of 2", { step: 1 })}
    >
      <Form submit={t("Create account")} onSubmit={create} draftKey="setup">
        {!token && (
          <Field
            label={t("Setup token")}
            hint={t("The server printed a link when it started. Open that, or paste its token here.")}
          >
            <input name="token" data-secret autoComplete="off" required />
          </Field>
        )}
        <EmailField />
        <NewPasswordField />
      </Form>
    </AuthCard>
  );
}

function ConnectModel() {
  const models = useQuery(modelsQuery);
  if (models.isPending) return null;
  if (models.data?.length) return <Redirect to="/" replace />;
  return (
    <AuthCard
      title={t("Connect a model")}
      about={t("The key stays on this server, and is never shown again.")}
      step={t("Step {step} of 2", { step: 2 })}
    >
      <ModelForm submit={t("Start chatting")} draftKey="first model" />
      <Link to="/" className="self-center text-muted hover:text-ink">
        {t("Skip for now")}
      </Link>
    </AuthCard>
  );
}
