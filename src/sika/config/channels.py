"""The keys under `channels:`. docs/channels.md describes them."""

from typing import Any, ClassVar, Literal, get_args

from pydantic import SecretStr

from sika.config.section import Name, Origin, Section

ChannelName = Literal["feishu", "slack", "telegram"]
CHANNEL_NAMES: tuple[ChannelName, ...] = get_args(ChannelName)
Language = Literal["en", "zh"]
FEISHU_DOMAINS = ("https://open.feishu.cn", "https://open.larksuite.com")


class RunDefaults(Section):
    """The assistant, config and context of the runs that chat messages start."""

    assistant_id: Name | None = None
    config: dict[str, Any] = {}
    context: dict[str, Any] = {}


class SessionSettings(RunDefaults):
    """Run defaults, with overrides for single senders under `users`."""

    users: dict[str, RunDefaults] = {}


class BotSettings(Section):
    """The keys that every platform's bot has."""

    credential_keys: ClassVar[tuple[str, ...]]

    enabled: bool = False
    language: Language | Literal["auto"] = "auto"
    allowed_users: list[Name] = []
    session: SessionSettings = SessionSettings()

    @property
    def credentials(self) -> dict[str, str]:
        return {key: getattr(self, key).get_secret_value() for key in self.credential_keys}

    @property
    def connection(self) -> dict[str, Any]:
        """The settings that a bot has to restart for. The rest is read for each message."""
        return self.model_dump(exclude={"language", "allowed_users", "session"})


class FeishuSettings(BotSettings):
    credential_keys = ("app_id", "app_secret")

    app_id: SecretStr = SecretStr("")
    app_secret: SecretStr = SecretStr("")
    domain: Origin = FEISHU_DOMAINS[0]


class SlackSettings(BotSettings):
    credential_keys = ("bot_token", "app_token")

    bot_token: SecretStr = SecretStr("")
    app_token: SecretStr = SecretStr("")
    base_url: Origin = "https://slack.com"


class TelegramSettings(BotSettings):
    credential_keys = ("bot_token",)

    bot_token: SecretStr = SecretStr("")
    base_url: Origin = "https://api.telegram.org"


class ChannelSettings(Section):
    session: SessionSettings = SessionSettings()
    feishu: FeishuSettings = FeishuSettings()
    slack: SlackSettings = SlackSettings()
    telegram: TelegramSettings = TelegramSettings()

    def of(self, name: ChannelName) -> BotSettings:
        bot: BotSettings = getattr(self, name)
        return bot

    def run_defaults(self, name: ChannelName, sender_id: str) -> RunDefaults:
        """Merges the run defaults: a channel's win over those of all channels, and a sender's over both."""
        sessions = [self.session, self.of(name).session]
        layers = [*sessions, *(each.users[sender_id] for each in sessions if sender_id in each.users)]
        return RunDefaults(
            assistant_id=next((layer.assistant_id for layer in reversed(layers) if layer.assistant_id), None),
            config={key: value for layer in layers for key, value in layer.config.items()},
            context={key: value for layer in layers for key, value in layer.context.items()},
        )
