"""Chat channels: their status, each user's links to them, and for admins their credentials."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, StringConstraints
from pydantic_core import PydanticCustomError

from sika.api.config_edits import save_config
from sika.api.dependencies import Admin, Caller, Services, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.auth.principal import Principal
from sika.channels import access
from sika.channels.problems import Problem, ProblemCode
from sika.config.channels import CHANNEL_NAMES, FEISHU_DOMAINS, ChannelName, FeishuSettings
from sika.errors import ConflictError, InvalidInputError
from sika.storage.records import BotState, BotStatus

router = new_router("channels", "/channels")

_MAX_CREDENTIAL = 500


def _one_word(text: str) -> str:
    """Checks a credential. It goes into an address or a header, and in config.yaml `$` begins a variable."""
    if not re.fullmatch(r"[A-Za-z0-9_.:/-]+", text):
        raise PydanticCustomError(
            "credential_malformed",
            "it has a space or another character that no credential has; copy it again",
        )
    if len(text) > _MAX_CREDENTIAL:
        raise PydanticCustomError(
            "credential_too_long",
            "it is longer than {limit} characters; copy it again",
            {"limit": _MAX_CREDENTIAL},
        )
    return text


Value = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_one_word)]


class ChannelOut(BaseModel):
    provider: ChannelName
    enabled: bool
    configured: bool = Field(description="Whether it has all its credentials.")
    running: bool
    state: BotState
    bot_name: str | None
    error: str | None = Field(description="For admins.")
    error_code: ProblemCode | None = Field(description="For admins.")
    credential_fields: list[str]
    domain: str | None = Field(description="Feishu's, for admins.")


class Overview(BaseModel):
    service_running: bool
    channels: dict[ChannelName, ChannelOut]


class Providers(BaseModel):
    enabled: bool
    providers: list[ChannelOut]


class ConnectionOut(BaseModel):
    id: str
    provider: str
    external_account_id: str
    external_account_name: str
    created_at: datetime


class ConnectCode(BaseModel):
    provider: ChannelName
    mode: Literal["deep_link", "binding_code"]
    url: str | None
    code: str
    instruction: str
    expires_in: int


class BotCredentials(Body):
    values: dict[str, Value] = Field(description="A credential that is left out stays as it is.")


class Restarted(BaseModel):
    success: bool
    message: str


async def _shown(sika: Services, caller: Principal) -> dict[ChannelName, ChannelOut]:
    statuses = await sika.channels.statuses()

    def shown(name: ChannelName) -> ChannelOut:
        settings = sika.config.settings.channels.of(name)
        status = (
            statuses.get(name, BotStatus(name)) if settings.enabled else BotStatus(name, BotState.DISABLED)
        )
        problem = Problem.parse(status.error) if status.error and caller.account.is_admin else None
        return ChannelOut(
            provider=name,
            enabled=settings.enabled,
            configured=all(settings.credentials.values()),
            running=status.state == BotState.RUNNING,
            state=BotState(status.state),
            bot_name=status.bot_name,
            error=problem.message if problem else None,
            error_code=problem.code if problem else None,
            credential_fields=[*settings.credential_keys],
            domain=settings.domain
            if caller.account.is_admin and isinstance(settings, FeishuSettings)
            else None,
        )

    return {name: shown(name) for name in CHANNEL_NAMES}


def _require_enabled(sika: Services, name: ChannelName) -> None:
    if not sika.config.settings.channels.of(name).enabled:
        raise ConflictError(f"The {name} channel is not enabled.").coded("channel_disabled")


async def _save(sika: Services, admin: Principal, name: ChannelName, values: dict[str, Any]) -> ChannelOut:
    """None removes a key."""

    def change(tree: dict[str, Any]) -> None:
        for key in ("channels", name):
            tree[key] = tree.get(key) or {}
            tree = tree[key]
        tree.update(values)
        for key in [key for key, value in values.items() if value is None]:
            del tree[key]

    await save_config(sika.config, change, "channel_changed", channel=name, keys=[*values], by=admin.email)
    await sika.channels.restart(name)
    return (await _shown(sika, admin))[name]


@router.get("")
@router.get("/", include_in_schema=False)
async def channel_status(caller: Caller, sika: Sika) -> Overview:
    shown = await _shown(sika, caller)
    return Overview(service_running=any(each.running for each in shown.values()), channels=shown)


@router.get("/providers")
async def list_providers(caller: Caller, sika: Sika) -> Providers:
    shown = (await _shown(sika, caller)).values()
    return Providers(enabled=any(each.enabled for each in shown), providers=[*shown])


@router.get("/connections")
async def list_chat_connections(caller: Caller, sika: Sika) -> dict[str, list[ConnectionOut]]:
    return {
        "connections": [
            ConnectionOut(
                id=link.link_id,
                provider=link.channel,
                external_account_id=link.sender_id,
                external_account_name=link.sender_name,
                created_at=link.created_at,
            )
            for link in await sika.channels.links(caller)
        ]
    }


@router.delete("/connections/{connection_id}", status_code=204)
async def disconnect(connection_id: str, caller: Caller, sika: Sika) -> None:
    await sika.channels.unlink(caller, connection_id)


@router.post("/{provider}/connect")
async def connect(provider: ChannelName, caller: Caller, sika: Sika) -> ConnectCode:
    """A one-time code. Whoever sends it to the bot acts as the caller from then on."""
    _require_enabled(sika, provider)
    code = await sika.channels.new_code(caller, provider)
    bot_name = (await _shown(sika, caller))[provider].bot_name
    url = f"https://t.me/{bot_name}?start={code}" if provider == "telegram" and bot_name else None
    hint = " Type a space first, or Slack takes it for one of its own." if provider == "slack" else ""
    return ConnectCode(
        provider=provider,
        mode="deep_link" if url else "binding_code",
        url=url,
        code=code,
        instruction=f"Send `/connect {code}` to the bot in a direct message.{hint}",
        expires_in=access.CODE_SECONDS,
    )


@router.post("/{name}/restart")
async def restart_channel(name: ChannelName, _: Admin, sika: Sika) -> Restarted:
    _require_enabled(sika, name)
    await sika.channels.restart(name)
    return Restarted(success=True, message=f"The {name} channel is restarting.")


@router.post("/{provider}/runtime-config")
async def set_credentials(
    provider: ChannelName, body: BotCredentials, admin: Admin, sika: Sika
) -> ChannelOut:
    """Writes them to config.yaml, enables the channel and restarts it."""
    settings = sika.config.settings.channels.of(provider)
    for key, value in body.values.items():
        # Any other address would be sent the stored secret.
        if (provider, key) == ("feishu", "domain"):
            if value not in FEISHU_DOMAINS:
                raise InvalidInputError("values.domain", f"expected {' or '.join(FEISHU_DOMAINS)}")
        elif key not in settings.credential_keys:
            raise InvalidInputError(f"values.{key}", f"expected {' or '.join(settings.credential_keys)}")
    for key, stored in settings.credentials.items():
        if not (stored or key in body.values):
            raise InvalidInputError(f"values.{key}", "required").coded("missing")
    return await _save(sika, admin, provider, {"enabled": True, **body.values})


@router.delete("/{provider}/runtime-config")
async def remove_credentials(provider: ChannelName, admin: Admin, sika: Sika) -> ChannelOut:
    """Also disables the channel. Links and conversations stay."""
    keys = sika.config.settings.channels.of(provider).credential_keys
    return await _save(sika, admin, provider, {"enabled": False, **dict.fromkeys(keys)})
