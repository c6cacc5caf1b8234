import { useQuery } from "@tanstack/react-query";
import { Link2, RefreshCw } from "lucide-react";
import { useState } from "react";
import { useMe } from "~/auth/session";
import { api, type Refined } from "~/lib/api";
import { refresh, useAction } from "~/lib/cache";
import { formatDate } from "~/lib/format";
import { type Phrase, t } from "~/lib/i18n";
import type { ConnectCode, Providers } from "~/lib/schemas";
import { Button } from "~/ui/button";
import { MenuItem } from "~/ui/menu";
import { Badge, Empty, FailureDetails, Loaded } from "~/ui/notice";
import { Row, Rows, Section } from "~/ui/section";
import { CHANNELS, type Channel, CredentialsDialog, PLATFORMS } from "./channel-form";
import { LINKS, LinkDialog, linksQuery } from "./channel-link";
import { RowMenu } from "./parts";

const STATES = {
  running: <Badge tone="good">{t("Connected")}</Badge>,
  starting: <Badge tone="warning">{t("Connecting")}</Badge>,
  failed: <Badge tone="danger">{t("Failed")}</Badge>,
  disabled: <Badge>{t("Off")}</Badge>,
};

const PROBLEMS: Record<NonNullable<Channel["error_code"]>, Phrase> = {
  credentials_missing: "A credential is missing. Edit the bot to add it.",
  credentials_refused: "{name} does not accept the credentials. Edit the bot to correct them.",
  not_installed: "This server was installed without support for {name}.",
  platform_unreachable: "There is no connection to {name}. The bot keeps trying.",
  platform_refused: "{name} refuses the connection. Check the bot's settings there.",
  bot_failed: "The bot broke down, and is being started again.",
};

export function ChannelSettings() {
  const { isAdmin } = useMe();
  const channels = useQuery({
    queryKey: CHANNELS,
    queryFn: () => api.get<Refined<Providers, { providers: Channel[] }>>("/channels/providers"),
    // A bot fails and recovers by itself.
    refetchInterval: ({ state }) =>
      state.data?.providers.some((channel) => channel.state === "starting") ? 500 : 3000,
  });
  const links = useQuery(linksQuery);
  return (
    <>
      <Section
        title={t("Channels")}
        about={
          isAdmin
            ? t("Talk to the agent from a chat app. A bot's credentials are saved in config.yaml.")
            : t("Talk to the agent from a chat app. An admin sets up the bots.")
        }
      >
        <Loaded query={channels}>
          {({ providers }) => (
            <Rows>
              {providers.map((channel) => (
                <ChannelRow key={channel.provider} channel={channel} isAdmin={isAdmin} />
              ))}
            </Rows>
          )}
        </Loaded>
      </Section>
      <Section
        title={t("Your linked accounts")}
        about={t("They act as you, and their conversations show among your chats.")}
      >
        <Loaded query={links}>
          {({ connections }) => (
            <Rows empty={<Empty icon={Link2} title={t("Nothing is linked yet")} />}>
              {connections.map(({ id, provider, external_account_id, external_account_name, created_at }) => (
                <Row
                  key={id}
                  title={external_account_name || external_account_id}
                  detail={[
                    PLATFORMS[provider],
                    external_account_name && external_account_id,
                    t("Linked {date}", { date: formatDate(created_at) }),
                  ]
                    .filter(Boolean)
                    .join(" · ")}
                >
                  <RowMenu
                    name={external_account_name || external_account_id}
                    warning={t(
                      "It no longer acts as you, or gets the results of your schedules. Its chats are kept.",
                    )}
                    onDelete={() => api.delete(`${LINKS}/${id}`).then(() => refresh(linksQuery.queryKey))}
                  />
                </Row>
              ))}
            </Rows>
          )}
        </Loaded>
      </Section>
    </>
  );
}

function ChannelRow({ channel, isAdmin }: { channel: Channel; isAdmin: boolean }) {
  const name = PLATFORMS[channel.provider];
  const path = `/channels/${channel.provider}`;
  const [isSettingUp, setSettingUp] = useState(false);
  const [code, setCode] = useState<ConnectCode>();
  const linking = useAction(() => api.post<ConnectCode>(`${path}/connect`).then(setCode));
  const restarting = useAction(() => api.post(`${path}/restart`), CHANNELS);
  const editor = (close: () => void) => <CredentialsDialog channel={channel} onClose={close} />;
  return (
    <Row
      title={name}
      badges={STATES[channel.state]}
      detail={channel.state === "running" && channel.bot_name}
      more={channel.error && <Problem channel={channel} />}
    >
      {channel.state === "running" && (
        <Button busy={linking.isPending} onClick={() => linking.mutate()}>
          {t("Link my account")}
        </Button>
      )}
      {isAdmin && !channel.enabled && <Button onClick={() => setSettingUp(true)}>{t("Set up")}</Button>}
      {isAdmin && channel.enabled && (
        <RowMenu
          name={name}
          editor={editor}
          warning={t("The bot stops, and its credentials are removed. Links and chats are kept.")}
          onDelete={() => api.delete(`${path}/runtime-config`).then(() => refresh(CHANNELS))}
        >
          <MenuItem icon={RefreshCw} onSelect={() => restarting.mutate()}>
            {t("Restart")}
          </MenuItem>
        </RowMenu>
      )}
      {isSettingUp && editor(() => setSettingUp(false))}
      {code && <LinkDialog code={code} onClose={() => setCode(undefined)} />}
    </Row>
  );
}

function Problem({ channel }: { channel: Channel }) {
  return (
    <div className="wrap-anywhere">
      <p className="text-danger">
        {t(PROBLEMS[channel.error_code ?? "bot_failed"], { name: PLATFORMS[channel.provider] })}
      </p>
      <FailureDetails details={channel.error} />
    </div>
  );
}
