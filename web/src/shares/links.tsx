// The links that a user has made, as the Share dialog and the settings both list them.

import { queryOptions, useQuery } from "@tanstack/react-query";
import { ExternalLink, Link2Off } from "lucide-react";
import { useState } from "react";
import { useHasLogins } from "~/auth/session";
import { useIsAlone } from "~/auth/team";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { formatMoment } from "~/lib/format";
import { t } from "~/lib/i18n";
import type { ShareList, ShareOut } from "~/lib/schemas";
import { CopyButton, Hint, ICON_BUTTON, IconButton } from "~/ui/button";
import { FormDialog } from "~/ui/dialog";
import { Badge } from "~/ui/notice";
import { Row } from "~/ui/section";

/** The key of every query that shows links. */
export const SHARES = ["shares"];

export const addressOf = ({ share_id }: ShareOut) => `${location.origin}/share/${share_id}`;

/** The links to one chat, or to all of the user's. */
export function sharesQuery(threadId?: string) {
  const route = threadId ? `/threads/${threadId}/shares` : "/shares";
  return queryOptions({ queryKey: [...SHARES, route], queryFn: () => api.get<ShareList>(route) });
}

/** Someone who is alone on the server has a use for links only if they may be public, or to revoke one. */
export function useOffersLinks() {
  const hasLogins = useHasLogins();
  const isAlone = useIsAlone();
  const { data } = useQuery({ ...sharesQuery(), enabled: hasLogins && !!isAlone, refetchOnMount: false });
  return hasLogins && (isAlone === false || !!data?.allow_public_links || !!data?.shares.length);
}

interface LinkRowProps {
  share: ShareOut;
  title: string;
  detail?: string;
  allowsPublic: boolean;
}

export function LinkRow({ share, title, detail, allowsPublic }: LinkRowProps) {
  const [isRevoking, setRevoking] = useState(false);
  const badge = allowsPublic ? (
    <Badge tone="warning">{t("Public")}</Badge>
  ) : (
    <Badge>{t("Public (suspended)")}</Badge>
  );
  return (
    <Row title={title} badges={share.public && badge} detail={detail}>
      <CopyButton text={addressOf(share)} label={t("Copy the link")} />
      <Hint text={t("Open the link")}>
        <a
          href={addressOf(share)}
          target="_blank"
          rel="noreferrer"
          aria-label={t("Open the link")}
          className={ICON_BUTTON}
        >
          <ExternalLink />
        </a>
      </Hint>
      <IconButton icon={Link2Off} label={t("Revoke the link")} onClick={() => setRevoking(true)} />
      {isRevoking && (
        <FormDialog
          title={t("Revoke the link of {time}?", { time: formatMoment(share.created_at) })}
          submit={t("Revoke the link")}
          isDestructive
          onSubmit={() => api.delete(`/shares/${share.share_id}`).then(() => refresh(SHARES))}
          onClose={() => setRevoking(false)}
        >
          <p className="text-muted">{t("It stops working at once. Copies that readers made stay theirs.")}</p>
        </FormDialog>
      )}
    </Row>
  );
}
