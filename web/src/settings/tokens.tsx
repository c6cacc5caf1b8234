import { useQuery } from "@tanstack/react-query";
import { KeyRound } from "lucide-react";
import { useState } from "react";
import { AUTH, api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { formatDate } from "~/lib/format";
import { t } from "~/lib/i18n";
import { LEAD_AGENT } from "~/lib/langgraph";
import type { NewToken, TokenOut } from "~/lib/schemas";
import { CodeBlock } from "~/markdown/code";
import { Button } from "~/ui/button";
import { CancelButton, Dialog, useDialogDraft } from "~/ui/dialog";
import { Field, Form, type Values } from "~/ui/form";
import { Badge, Empty, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { AddButton, RowMenu, Secret } from "./parts";

const PATH = `${AUTH}/tokens`;
const EXAMPLE = `from langgraph_sdk import get_sync_client

client = get_sync_client(url="${location.origin}/api", api_key=TOKEN)
client.runs.wait(None, "${LEAD_AGENT}", input={"messages": ["Hello"]})`;

export function TokenSettings() {
  return (
    <Section
      title={t("API tokens")}
      about={t("With one, a program or any LangGraph client acts as you.")}
      action={<AddButton label={t("New token")} editor={(close) => <TokenDialog onClose={close} />} />}
    >
      <Loaded query={useQuery({ queryKey: [PATH], queryFn: () => api.get<{ tokens: TokenOut[] }>(PATH) })}>
        {({ tokens }) => (
          <Rows empty={<Empty icon={KeyRound} title={t("No tokens yet")} />}>
            {tokens.map(({ id, name, created_at, expires_at }) => (
              <Row
                key={id}
                title={name}
                badges={
                  expires_at &&
                  new Date(expires_at) < new Date() && <Badge tone="warning">{t("Expired")}</Badge>
                }
                detail={[
                  t("Made {date}", { date: formatDate(created_at) }),
                  expires_at
                    ? t("Valid until {date}", { date: formatDate(expires_at) })
                    : t("Does not expire"),
                ].join(" · ")}
              >
                <RowMenu
                  name={name}
                  warning={t("Programs that use it will be refused from now on.")}
                  onDelete={() => api.delete(`${PATH}/${id}`).then(() => refresh([PATH]))}
                />
              </Row>
            ))}
          </Rows>
        )}
      </Loaded>
      <CodeBlock language="python" text={EXAMPLE} />
    </Section>
  );
}

function TokenDialog({ onClose }: { onClose: () => void }) {
  const [secret, setSecret] = useState<string>();
  const { draftKey, discard } = useDialogDraft(t("New token"), onClose);

  async function create(values: Values) {
    const asked = { name: values.text("name"), expires_in_days: Number(values.raw("days")) || null };
    setSecret((await api.post<NewToken>(PATH, asked)).token);
    await refresh([PATH]);
  }

  return (
    <Dialog title={t("New token")} onClose={discard}>
      {secret ? (
        <div className="flex flex-col gap-4">
          <p className="text-muted">{t("Copy it now. It is shown only this once.")}</p>
          <Secret text={secret} />
          <Button look="primary" className="self-end" onClick={onClose}>
            {t("Done")}
          </Button>
        </div>
      ) : (
        <Form
          submit={t("Create")}
          onSubmit={create}
          draftKey={draftKey}
          actions={<CancelButton onClick={discard} />}
        >
          <Field label={t("Name")}>
            <input name="name" maxLength={100} autoComplete="off" required />
          </Field>
          <Field label={t("Valid for")}>
            <select name="days" defaultValue={90}>
              {[7, 30, 90, 365].map((days) => (
                <option key={days} value={days}>
                  {t("{days} days", { days })}
                </option>
              ))}
              <option value="">{t("Does not expire")}</option>
            </select>
          </Field>
        </Form>
      )}
    </Dialog>
  );
}
