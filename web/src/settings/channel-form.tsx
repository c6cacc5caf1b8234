import { api, type Refined } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { ChannelOut } from "~/lib/schemas";
import { FormDialog } from "~/ui/dialog";
import { Field, type Values } from "~/ui/form";

export const CHANNELS = ["channels"];
export const PLATFORMS = { feishu: t("Feishu / Lark"), slack: "Slack", telegram: "Telegram" };

export type Platform = ChannelOut["provider"];

export type Channel = Refined<ChannelOut, { credential_fields: (keyof typeof LABELS)[] }>;

// As the platforms' own consoles name them.
const LABELS = { app_id: "App ID", app_secret: "App Secret", bot_token: "Bot Token", app_token: "App Token" };
const SOURCES = {
  feishu: t("Both are in the developer console, under Credentials & Basic Info."),
  slack: t("The bot token begins with xoxb-, and the app-level token with xapp-."),
  telegram: t("@BotFather gives the token when you send it /newbot."),
};
const DOMAINS = { "https://open.feishu.cn": t("Feishu"), "https://open.larksuite.com": "Lark" };

export function CredentialsDialog({ channel, onClose }: { channel: Channel; onClose: () => void }) {
  const { provider, configured, credential_fields, domain } = channel;

  async function save(form: Values) {
    const typed = [...credential_fields, "domain"].map((key) => [key, form.text(key)]);
    const values = Object.fromEntries(typed.filter(([, value]) => value));
    await api.post(`/channels/${provider}/runtime-config`, { values });
    await refresh(CHANNELS);
  }

  return (
    <FormDialog title={PLATFORMS[provider]} submit={t("Save")} onSubmit={save} onClose={onClose}>
      <p className="text-muted">{SOURCES[provider]}</p>
      {/* Any other address was written in config.yaml, and stays. */}
      {domain && domain in DOMAINS && (
        <Field label={t("Provider")}>
          <select name="domain" defaultValue={domain}>
            {Object.entries(DOMAINS).map(([address, name]) => (
              <option key={address} value={address}>
                {name}
              </option>
            ))}
          </select>
        </Field>
      )}
      {credential_fields.map((key) => (
        <Field
          key={key}
          label={LABELS[key]}
          hint={configured && t("Leave it empty to keep the present one.")}
        >
          <input
            name={key}
            type={key === "app_id" ? "text" : "password"}
            autoComplete={key === "app_id" ? "off" : "new-password"}
            required={!configured}
          />
        </Field>
      ))}
    </FormDialog>
  );
}
