"""Slack, by Socket Mode."""

import asyncio
import html
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urljoin, urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from sika.channels.markdown import JOINER, Dialect
from sika.channels.platform import (
    Action,
    Attachment,
    CredentialsError,
    Inbox,
    Incoming,
    RateLimits,
    RejectedError,
    SlowDownError,
    UnreachableError,
    skipping_unreadable,
)
from sika.config.channels import SlackSettings
from sika.config.section import MIB
from sika.errors import InvalidInputError
from sika.storage.records import Json

_TIMEOUT_SECONDS = 30
_WATCH_SECONDS = 0.5
_PROFILE_TIMEOUT_SECONDS = 3
_PROFILE_KEPT_SECONDS = 600
# On Enterprise Grid, `files` redirects to `files-origin`, which wants the token too.
_FILE_HOST = re.compile(r"https://files(-origin)?\.slack(-gov)?\.com")
_MAX_REDIRECTS = 3
_BAD_TOKEN = ("invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired")
_TRANSIENT_ERRORS = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
# Otherwise Slack turns names in the text into mentions.
_AS_WRITTEN: Json = {"parse": "none", "link_names": False}
_REFERENCE = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")

_escape = partial(html.escape, quote=False)


def _escape_code_block(code: str) -> str:
    return _escape(re.sub("^`|`$|`(?=``)", f"{JOINER}`{JOINER}", code))


class Adapter:
    max_file_bytes = 100 * MIB
    dialect = Dialect(
        # An edit may hold 4,000 characters. Bytes are never fewer.
        limit=4000,
        size=lambda text: len(text.encode()),
        escape=_escape,
        styles={"bold": "*{}*", "italic": "_{}_", "struck": "~{}~"},
        link=lambda text, url: f"<{_escape(url)}|{text}>",
        quote=lambda text: "> " + text.replace("\n", "\n> "),
        code=lambda text: _escape(text) if "`" in text else f"`{_escape(text)}`",
        code_block=lambda text, _: f"```\n{_escape_code_block(text)}\n```",
    )

    def __init__(self, settings: SlackSettings) -> None:
        self._base_url = settings.base_url
        self._app_token = settings.app_token.get_secret_value()
        self._web = AsyncWebClient(
            settings.bot_token.get_secret_value(), f"{settings.base_url}/api/", retry_handlers=[]
        )
        # By member, each with the time at which to ask again.
        self._profiles: dict[str, tuple[Json, float]] = {}

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        timeout = aiohttp.ClientTimeout(connect=_TIMEOUT_SECONDS, sock_read=_TIMEOUT_SECONDS, total=300)
        async with aiohttp.ClientSession(timeout=timeout) as self._http:
            self._web.session = self._http
            yield

    async def listen(self, inbox: Inbox) -> None:
        requests: asyncio.Queue[SocketModeRequest] = asyncio.Queue()
        # Its own reconnecting has no back-off, and tells nobody of a failure.
        socket = SocketModeClient(self._app_token, web_client=self._web, auto_reconnect_enabled=False)
        socket.socket_mode_request_listeners.append(lambda _, request: requests.put(request))
        try:
            with _translating_errors():
                me = await self._web.auth_test()
                socket.wss_uri = (await self._web.apps_connections_open(app_token=self._app_token))["url"]
                await asyncio.wait_for(socket.connect(), _TIMEOUT_SECONDS)  # type: ignore[no-untyped-call]
                await inbox.connected(me["user"])
                # The SDK holds this lock while it moves to a new connection, as Slack asks every few hours.
                while socket.connect_operation_lock.locked() or await socket.is_connected():
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_WATCH_SECONDS):
                            request = await requests.get()
                        with skipping_unreadable("slack"):
                            if message := _incoming(request.payload.get("event", {}), me["user_id"]):
                                await inbox.receive(message)
                        await socket.send_socket_mode_response({"envelope_id": request.envelope_id})
        finally:
            await socket.close()  # type: ignore[no-untyped-call]

    async def locale_of(self, message: Incoming) -> str:
        return str((await self._profile(message.sender_id)).get("locale") or "")

    async def timezone_of(self, message: Incoming) -> str:
        return str((await self._profile(message.sender_id)).get("tz") or "")

    async def _profile(self, member_id: str) -> Json:
        """Asks for a member's language and zone, which Slack tells only an app with the scope users:read."""
        profile, stale_at = self._profiles.get(member_id, ({}, 0))
        if time.monotonic() >= stale_at:
            with suppress(UnreachableError):
                with suppress(RejectedError), _translating_errors():
                    async with asyncio.timeout(_PROFILE_TIMEOUT_SECONDS):
                        found = await self._web.users_info(user=member_id, include_locale=True)
                    profile = {key: found["user"].get(key) for key in ("locale", "tz")}
                self._profiles[member_id] = profile, time.monotonic() + _PROFILE_KEPT_SECONDS
        return profile

    def rate_limits(self, to: Incoming, action: Action) -> RateLimits:
        return {to.chat_id: 1} if action == "send" else {"edits": 60 / 50}

    async def send(self, to: Incoming, text: str, *, plain: bool, part: int) -> str:
        with _translating_errors():
            sent = await self._web.chat_postMessage(
                channel=to.chat_id,
                thread_ts=to.topic_id or None,
                text=_escape(text) if plain else text,
                mrkdwn=not plain,
                unfurl_links=False,
                unfurl_media=False,
                **_AS_WRITTEN,
            )
        return str(sent["ts"])

    async def edit(self, to: Incoming, message_id: str, text: str, *, plain: bool) -> None:
        with _translating_errors():
            await self._web.chat_update(
                channel=to.chat_id, ts=message_id, text=_escape(text) if plain else text, **_AS_WRITTEN
            )

    async def send_file(self, to: Incoming, name: str, content: bytes, *, part: int) -> None:
        with _translating_errors():
            await self._web.files_upload_v2(
                channel=to.chat_id, thread_ts=to.topic_id or None, filename=name, file=content
            )

    async def download(self, message: Incoming, attachment: Attachment) -> bytes:
        if not self.may_get_token(address := attachment.reference):
            raise InvalidInputError(attachment.name, "it is not stored in Slack").coded(
                "file_elsewhere", name=attachment.name
            )
        headers = {"Authorization": f"Bearer {self._web.token}"}
        # Redirects are followed here, since the client drops the token when one leads to another host.
        for _ in range(_MAX_REDIRECTS + 1):
            with _translating_errors():
                async with self._http.get(
                    address, headers=headers, allow_redirects=False, proxy=self._web.proxy
                ) as response:
                    if response.status == 200:
                        return await response.read()
            if "Location" not in response.headers:
                raise _download_error(response.status)
            if not self.may_get_token(address := urljoin(address, response.headers["Location"])):
                raise RejectedError(
                    f"Slack redirected to {urlsplit(address).hostname}, where the token must not go. "
                    "If that is its login page, the app lacks the scope files:read."
                )
        raise RejectedError(f"Slack redirected more than {_MAX_REDIRECTS} times.")

    def may_get_token(self, address: str) -> bool:
        """Whether an address is on one of Slack's file hosts. A file that is only linked can have any."""
        scheme, host, *_ = urlsplit(address)
        return (origin := f"{scheme}://{host}") == self._base_url or bool(_FILE_HOST.fullmatch(origin))


def _download_error(status: int) -> Exception:
    if status in (401, 403):
        return RejectedError("Slack refused. Does the app have the scope files:read?")
    is_transient = status == 429 or status >= 500
    return (UnreachableError if is_transient else RejectedError)(f"Slack answered with status {status}.")


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        raise _translated(error.response) from None
    except (SlackClientError, aiohttp.ClientError, OSError) as error:
        raise UnreachableError(f"Cannot reach Slack: {str(error) or type(error).__name__}") from None


def _translated(response: Any) -> Exception:
    if not isinstance(response, AsyncSlackResponse) or response.status_code >= 500:
        return UnreachableError("Slack is not available.")
    if response.status_code == 429:
        return SlowDownError(float(response.headers.get("Retry-After", 1)))
    code = response.get("error")
    if code in _BAD_TOKEN:
        which = "app" if response.api_url.endswith("apps.connections.open") else "bot"
        return CredentialsError(f"Slack does not accept the {which} token ({code}).")
    needed = f" {response['needed']}" if response.get("needed") else ""
    return (UnreachableError if code in _TRANSIENT_ERRORS else RejectedError)(f"Slack: {code}{needed}")


def _incoming(event: Json, bot_id: str) -> Incoming | None:
    is_new = event.get("subtype") in (None, "file_share", "thread_broadcast")
    if event.get("type") not in ("message", "app_mention") or not is_new or event.get("bot_id"):
        return None
    text, is_group = event.get("text", ""), not event["channel"].startswith("D")
    is_addressed = not is_group or f"<@{bot_id}" in text or event.get("parent_user_id") == bot_id
    if not is_addressed and event.get("parent_user_id") != event["user"]:
        return None
    return Incoming(
        # A mention comes both as `message` and as `app_mention`, with two event ids.
        event_id=f"{event['channel']}/{event['ts']}",
        message_id=event["ts"],
        chat_id=event["channel"],
        topic_id=event.get("thread_ts") or (event["ts"] if is_group else ""),
        is_group=is_group,
        sender_id=event["user"],
        text=html.unescape(_REFERENCE.sub(partial(_readable, bot_id), text)),
        attachments=[
            Attachment(
                name=file.get("name") or file["id"],
                # For a PDF, the second leads to a viewer. A file that is only linked has nothing else.
                reference=file.get("url_private_download") or file.get("url_private", ""),
                size=file.get("size"),
            )
            for file in event.get("files", ())
        ],
        is_follow_up=not is_addressed,
    )


def _readable(bot_id: str, reference: re.Match[str]) -> str:
    target, label = reference.groups()
    if target == f"@{bot_id}":
        return ""
    if not label:
        return target
    return label if target.endswith(label) else f"{label} ({target})"
