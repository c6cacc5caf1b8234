import { useQuery } from "@tanstack/react-query";
import { Cpu, Star } from "lucide-react";
import { api } from "~/lib/api";
import { refresh, useAction } from "~/lib/cache";
import { modelsQuery } from "~/lib/catalog";
import { t } from "~/lib/i18n";
import type { ConfigStatus, ConnectedModel } from "~/lib/schemas";
import { Dialog, useDialogDraft } from "~/ui/dialog";
import { MenuItem } from "~/ui/menu";
import { Badge, Empty, FailureDetails, Loaded, Notice } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { connectionsQuery, ModelForm, PROVIDER_NAMES, pathOf } from "./model-form";
import { AddButton, RowMenu } from "./parts";

function ModelDialog({ stored, onClose }: { stored?: ConnectedModel; onClose: () => void }) {
  const title = stored ? (stored.display_name ?? stored.name) : t("Connect a model");
  const { draftKey, discard } = useDialogDraft(title, onClose);
  return (
    <Dialog title={title} onClose={discard}>
      <ModelForm stored={stored} submit={t("Save")} draftKey={draftKey} onSaved={onClose} />
    </Dialog>
  );
}

export function ModelSettings() {
  const promoting = useAction(
    (model: ConnectedModel) => api.post(`${pathOf(model)}/default`),
    modelsQuery.queryKey,
  );
  const fault = useQuery({
    queryKey: ["config-status"],
    queryFn: () => api.get<ConfigStatus>("/config/status"),
  }).data?.error;
  return (
    <Section
      title={t("Models")}
      about={t("What the agent answers with. They are saved in config.yaml.")}
      action={<AddButton label={t("Add a model")} editor={(close) => <ModelDialog onClose={close} />} />}
    >
      {fault && (
        <Notice tone="danger">
          <p>{t("{file} has a mistake, so its last good version is in use.", { file: "config.yaml" })}</p>
          <FailureDetails details={fault} />
        </Notice>
      )}
      <Loaded query={useQuery(connectionsQuery)}>
        {({ models }) => (
          <Rows empty={<Empty icon={Cpu} title={t("No model is connected yet.")} />}>
            {models.map((model, index) => (
              <Row
                key={model.name}
                title={model.display_name ?? model.name}
                badges={index === 0 && <Badge tone="good">{t("Default")}</Badge>}
                detail={[PROVIDER_NAMES[model.provider], model.model, model.base_url]
                  .filter(Boolean)
                  .join(" · ")}
              >
                <RowMenu
                  name={model.display_name ?? model.name}
                  editor={(close) => <ModelDialog stored={model} onClose={close} />}
                  warning={t(
                    "Its key is removed with it. Agents and scheduled runs that name it will need another model.",
                  )}
                  onDelete={() => api.delete(pathOf(model)).then(() => refresh(modelsQuery.queryKey))}
                >
                  {index > 0 && (
                    <MenuItem icon={Star} onSelect={() => promoting.mutate(model)}>
                      {t("Make it the default")}
                    </MenuItem>
                  )}
                </RowMenu>
              </Row>
            ))}
          </Rows>
        )}
      </Loaded>
    </Section>
  );
}
