import { useQuery } from "@tanstack/react-query";
import { Link2 } from "lucide-react";
import { useMe } from "~/auth/session";
import { api } from "~/lib/api";
import { useAction } from "~/lib/cache";
import { formatDate } from "~/lib/format";
import { t } from "~/lib/i18n";
import { Switch } from "~/ui/form";
import { Empty, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { LinkRow, SHARES, sharesQuery } from "./links";

export function ShareSettings() {
  const { isAdmin } = useMe();
  return (
    <Section title={t("Shared links")} about={t("Each shows a chat as it stood when you made the link.")}>
      <Loaded query={useQuery(sharesQuery())}>
        {({ shares, allow_public_links }) => (
          <>
            {isAdmin && <PublicLinks areAllowed={allow_public_links} />}
            <Rows
              empty={
                <Empty icon={Link2} title={t("No links yet")}>
                  {t("Choose Share in a chat's menu.")}
                </Empty>
              }
            >
              {shares.map((share) => (
                <LinkRow
                  key={share.share_id}
                  share={share}
                  title={share.title || t("Shared chat")}
                  detail={t("Made {date}", { date: formatDate(share.created_at) })}
                  allowsPublic={allow_public_links}
                />
              ))}
            </Rows>
          </>
        )}
      </Loaded>
    </Section>
  );
}

function PublicLinks({ areAllowed }: { areAllowed: boolean }) {
  const saving = useAction(
    (allow_public_links: boolean) => api.put("/config/sharing", { allow_public_links }),
    SHARES,
  );
  return (
    <ul className="rounded-xl border">
      <Row
        title={t("Allow public links")}
        detail={t("For all users. While this is off, every link needs a login.")}
      >
        <Switch label={t("Allow public links")} isOn={areAllowed} onChange={saving.mutate} />
      </Row>
    </ul>
  );
}
