import { queryOptions, useMutation, useQuery } from "@tanstack/react-query";
import { type FocusEvent, useId, useState } from "react";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { modelsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import type { ConnectedModel, Connections, ProviderOut, TrialResult } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { Checkbox, Field, Form, type Values, valuesOf } from "~/ui/form";
import { Failure, FailureDetails, Loaded, Notice } from "~/ui/notice";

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
  onSaved?: () => void;
}

export function ModelForm(props: ModelFormProps) {
  const [id, setId] = useState(props.stored?.provider ?? "openai");
  return (
    <Loaded query={useQuery(connectionsQuery)}>
      {({ providers }) => (
        <div className="flex flex-col gap-4">
          <Field label={t("Provider")}>
            <select
              value={id}
              disabled={!!props.stored}
              onChange={(event) => setId(event.target.value as typeof id)}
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
            (provider) => provider.id === id && <ProviderForm key={id} provider={provider} {...props} />,
          )}
        </div>
      )}
    </Loaded>
  );
}

function ProviderForm({ provider, stored, submit, onSaved }: ModelFormProps & { provider: ProviderOut }) {
  const listId = useId();
  const endpointIn = (values: Values) => ({
    provider: provider.id,
    base_url: values.text("base_url"),
    api_key: values.text("api_key"),
  });
  const modelIn = (values: Values) => ({
    ...endpointIn(values),
    model: values.text("model"),
    display_name: values.text("display_name"),
    supports_tools: values.has("supports_tools"),
    supports_vision: values.has("supports_vision"),
  });

  const listing = useMutation({
    mutationFn: (values: Values) => api.post<{ models: string[] }>(`${MODELS}/available`, endpointIn(values)),
  });
  const testing = useMutation({
    mutationFn: (values: Values) =>
      api.post<TrialResult>(`${MODELS}/test`, { ...modelIn(values), name: stored?.name }),
  });

  function suggestModels({ target: { form } }: FocusEvent<HTMLInputElement>) {
    const values = form && valuesOf(form);
    if (values?.text(provider.needs_key ? "api_key" : "base_url")) listing.mutate(values);
  }

  async function save(values: Values) {
    await (stored ? api.put(pathOf(stored), modelIn(values)) : api.post(MODELS, modelIn(values)));
    await refresh(modelsQuery.queryKey);
    onSaved?.();
  }

  const test = (
    <Button
      busy={testing.isPending}
      onClick={({ currentTarget: { form } }) => form?.reportValidity() && testing.mutate(valuesOf(form))}
    >
      {t("Test")}
    </Button>
  );
  return (
    <Form submit={submit} onSubmit={save} onChange={testing.reset} actions={test}>
      {!provider.needs_key && (
        <Field label={t("Base URL")} hint={t("As the Sika server reaches it. It often ends in /v1.")}>
          <input
            name="base_url"
            type="url"
            defaultValue={stored?.base_url ?? provider.base_url ?? ""}
            placeholder="https://example.com/v1"
            required={!stored}
          />
        </Field>
      )}
      {(provider.id !== "ollama" || stored?.has_key) && (
        <Field
          label={t("API key")}
          hint={
            stored?.has_key
              ? t("Leave it empty to keep the stored key.")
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
      {onSaved && (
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
      <Failure error={testing.error} />
      {testing.data && <TrialNotice {...testing.data} />}
    </Form>
  );
}

function TrialNotice({ error, details, warnings }: TrialResult) {
  return (
    <Notice tone={error ? "danger" : warnings.length ? "warning" : "good"}>
      <p>{error ?? t("The model answered.")}</p>
      {warnings.map((warning) => (
        <p key={warning}>{warning}</p>
      ))}
      <FailureDetails details={details} />
    </Notice>
  );
}
