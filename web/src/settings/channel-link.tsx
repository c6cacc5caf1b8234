import { queryOptions, useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { api, type Refined } from "~/lib/api";
import { t } from "~/lib/i18n";
import type { ConnectCode, ConnectionOut } from "~/lib/schemas";
import { Button, buttonStyle } from "~/ui/button";
import { Dialog } from "~/ui/dialog";
import { Notice } from "~/ui/notice";
import { PLATFORMS, type Platform } from "./channel-form";
import { Secret } from "./parts";

type Link = Refined<ConnectionOut, { provider: Platform }>;

export const LINKS = "/channels/connections";
export const linksQuery = queryOptions({
  queryKey: [LINKS],
  queryFn: () => api.get<{ connections: Link[] }>(LINKS),
});

export function LinkDialog({ code, onClose }: { code: ConnectCode; onClose: () => void }) {
  const name = PLATFORMS[code.provider];
  const [isExpired, setExpired] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setExpired(true), code.expires_in * 1000);
    return () => clearTimeout(timer);
  }, [code]);

  const links = useQuery({ ...linksQuery, refetchInterval: !isExpired && 1000 }).data?.connections;
  const [before] = useState(links);
  const added = before && links?.find(({ id }) => !before.some((link) => link.id === id));
  const isOpen = !added && !isExpired;

  return (
    <Dialog title={t("Link your {name} account", { name })} onClose={onClose}>
      <div className="flex flex-col gap-4">
        {added && (
          <Notice tone="good">
            {t("{name} is linked.", { name: added.external_account_name || added.external_account_id })}
          </Notice>
        )}
        {!added && isExpired && (
          <Notice tone="warning">{t("The code has expired. Ask for a new one.")}</Notice>
        )}
        {isOpen && (
          <>
            <p>{t("Send this to the bot in a direct message.")}</p>
            <Secret text={`/connect ${code.code}`} />
            {code.provider === "slack" && (
              <p>{t("Type a space first, or Slack takes it for one of its own commands.")}</p>
            )}
            <p className="text-muted">
              {t(
                "It works once, within {minutes} minutes. Whoever sends it acts as you, so keep it private.",
                {
                  minutes: code.expires_in / 60,
                },
              )}
            </p>
          </>
        )}
        <div className="flex justify-end gap-2">
          {isOpen && code.url && (
            <a href={code.url} target="_blank" rel="noreferrer" className={buttonStyle()}>
              {t("Open {name}", { name })}
            </a>
          )}
          <Button look="primary" onClick={onClose}>
            {t("Done")}
          </Button>
        </div>
      </div>
    </Dialog>
  );
}
