import { queryOptions, useMutation, useQuery } from "@tanstack/react-query";
import { type FocusEvent, useId, useState } from "react";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { modelsQuery } from "~/lib/catalog";
import { type Phrase, t } from "~/lib/i18n";
import { causeOf, technicalDetailsOf } from "~/lib/run-errors";
import type { ConnectedModel, Connections, ProviderOut, TrialResult, TrialWarning } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { Checkbox, controlAtFault, Field, Form, FormFailure, type Values, valuesOf } from "~/ui/form";
import { FailureDetails, Loaded, Notice } from "~/ui/notice";

export const PROVIDER_NAMES = {
  openai: "OpenAI",
  anthropic: "Anthropic",
  deepseek: "DeepSeek",
  ollama: "Ollama",
  compatible: t("OpenAI-compatible"),
};

export const MODELS = "/config/models";

// Its key begins with that of `modelsQuery`, so one refresh covers both.
export const connectionsQuery = queryOptions({
  queryKey: [...modelsQuery.queryKey, "connections"],
  queryFn: () => api.get<Connections>(MODELS),
});

export const pathOf = (model: ConnectedModel) => `${MODELS}/${encodeURIComponent(model.name)}`;

interface ModelFormProps {
  stored?: ConnectedModel;
  submit: string;
  draftKey: string;
  onSaved?: () => void;
}

export function ModelForm(props: ModelFormProps) {
  return (
    <Loaded query={useQuery(connectionsQuery)}>
      {({ providers }) => <ConnectionForm providers={providers} {...props} />}
    </Loaded>
  );
}

function endpointIn(values: Values, provider: string) {
  return { provider, base_url: values.text("base_url"), api_key: values.text("api_key") };
}

function ConnectionForm({
  providers,
  stored,
  submit,
  draftKey,
  onSaved,
}: ModelFormProps & { providers: ProviderOut[] }) {
  const [id, setId] = useState<string>(stored?.provider ?? "openai");
  const modelIn = (values: Values) => ({
    ...endpointIn(values, id),
    clear_base_url: values.has("base_url") && !values.text("base_url"),
    model: values.text("model"),
    display_name: values.text("display_name"),
    supports_tools: values.has("supports_tools"),
    supports_vision: values.has("supports_vision"),
  });
  const testing = useMutation({
    mutationFn: (form: HTMLFormElement) =>
      api.post<TrialResult>(`${MODELS}/test`, { ...modelIn(valuesOf(form)), name: stored?.name }),
    onError: (error, form) => controlAtFault(form, error)?.focus(),
  });

  async function save(values: Values) {
    if (testing.error) testing.reset();
    await (stored ? api.put(pathOf(stored), modelIn(values)) : api.post(MODELS, modelIn(values)));
    await refresh(modelsQuery.queryKey);
    onSaved?.();
  }

  const test = (
    <Button
      busy={testing.isPending}
      onClick={({ currentTarget: { form } }) => form?.reportValidity() && testing.mutate(form)}
    >
      {t("Test")}
    </Button>
  );
  return (
    <Form submit={submit} onSubmit={save} onChange={testing.reset} draftKey={draftKey} actions={test}>
      <Field label={t("Provider")}>
        <select
          name="provider"
          value={id}
          disabled={!!stored}
          onChange={(event) => setId(event.target.value)}
        >
          {providers.map((provider) => (
            <option key={provider.id} value={provider.id}>
              {PROVIDER_NAMES[provider.id]}
            </option>
          ))}
        </select>
      </Field>
      {/* Made anew for each provider, so that a key is never sent to another by mistake. */}
      {providers.map(
        (provider) =>
          provider.id === id && (
            <ProviderFields key={id} provider={provider} stored={stored} isBrief={!onSaved} />
          ),
      )}
      <FormFailure form={testing.variables} error={testing.error} />
      {testing.data && <TrialNotice {...testing.data} />}
    </Form>
  );
}

interface ProviderFieldsProps {
  provider: ProviderOut;
  stored?: ConnectedModel;
  /** Leaves out the display name. */
  isBrief: boolean;
}

function ProviderFields({ provider, stored, isBrief }: ProviderFieldsProps) {
  const listId = useId();
  const canLackAddress = stored?.provider === "compatible";
  const listing = useMutation({
    mutationFn: (values: Values) =>
      api.post<{ models: string[] }>(`${MODELS}/available`, endpointIn(values, provider.id)),
  });

  function suggestModels({ target: { form } }: FocusEvent<HTMLInputElement>) {
    const values = form && valuesOf(form);
    if (values?.text(provider.needs_key ? "api_key" : "base_url")) listing.mutate(values);
  }

  return (
    <>
      {!provider.needs_key && (
        <Field
          label={t("Base URL")}
          hint={
            canLackAddress
              ? t("As the Sika server reaches it. Empty, it means the provider's own, such as OpenAI's.")
              : t("As the Sika server reaches it. It often ends in /v1.")
          }
        >
          <input
            name="base_url"
            type="url"
            defaultValue={stored?.base_url ?? provider.base_url ?? ""}
            placeholder="https://example.com/v1"
            required={!canLackAddress}
          />
        </Field>
      )}
      {(provider.id !== "ollama" || stored?.has_key) && (
        <Field
          label={t("API key")}
          hint={
            stored?.has_key
              ? provider.needs_key
                ? t("Leave it empty to keep the stored key.")
                : t("Leave it empty to keep the stored key, unless you change the address.")
              : !provider.needs_key && t("Leave it empty if none is needed.")
          }
        >
          <input
            name="api_key"
            type="password"
            autoComplete="new-password"
            required={provider.needs_key && !stored}
          />
        </Field>
      )}
      <Field label={t("Model")} hint={t("The provider's name for it.")}>
        <input
          name="model"
          list={listId}
          defaultValue={stored?.model ?? provider.model ?? ""}
          onFocus={suggestModels}
          autoComplete="off"
          autoCapitalize="none"
          spellCheck={false}
          required
        />
      </Field>
      <datalist id={listId}>
        {listing.data?.models.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      {!isBrief && (
        <Field label={t("Display name (optional)")}>
          <input name="display_name" defaultValue={stored?.display_name ?? ""} autoComplete="off" />
        </Field>
      )}
      <div className="flex flex-col gap-1">
        <Checkbox
          name="supports_tools"
          label={t("It can call tools")}
          defaultChecked={stored?.supports_tools ?? true}
        />
        <Checkbox
          name="supports_vision"
          label={t("It can read images")}
          defaultChecked={stored?.supports_vision ?? provider.needs_key}
        />
      </div>
    </>
  );
}

const WARNINGS: Record<TrialWarning["code"], Phrase> = {
  no_tool_call: "It did not call the tool that it was asked to call, so it may only chat.",
  small_window:
    "Its window is only {tokens} tokens, so it will forget early and often. Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more.",
};

function TrialNotice({ error, code, details, coded_warnings: warnings }: TrialResult) {
  const failure = error && { message: error, code: code ?? undefined, details };
  return (
    <Notice tone={failure ? "danger" : warnings.length ? "warning" : "good"}>
      <p>{failure ? causeOf(failure) : t("The model answered.")}</p>
      {warnings.map(({ code, params }) => (
        <p key={code}>{t(WARNINGS[code], params)}</p>
      ))}
      {failure && <FailureDetails details={technicalDetailsOf(failure)} />}
    </Notice>
  );
}
