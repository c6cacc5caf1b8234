"""Feishu and Lark: messages come over a long connection, and replies are cards."""

import asyncio
import io
import json
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext, suppress
from typing import Any
from uuid import NAMESPACE_URL, uuid5

import lark_oapi as lark
from lark_oapi.api.im import v1 as im
from lark_oapi.core.cache import LocalCache
from lark_oapi.core.exception import ObtainAccessTokenException

from sika.channels.adapters import feishu_socket
from sika.channels.markdown import JOINER, Dialect
from sika.channels.platform import (
    Action,
    Attachment,
    ContentAuditError,
    CredentialsError,
    Inbox,
    Incoming,
    RateLimits,
    RejectedError,
    SlowDownError,
    UnreachableError,
    skipping_unreadable,
)
from sika.config.channels import FEISHU_DOMAINS, FeishuSettings
from sika.config.section import MIB
from sika.storage.records import Json

_TIMEOUT_SECONDS = 30
_TOO_FAST = (230020, 99991400)
_STALE_TOKEN = (99991661, 99991663)
_FAILED_AUDIT = 230028
_UNNAMED_FILES = {"image": "image.png", "audio": "voice.opus"}

_dumps = json.JSONEncoder(ensure_ascii=False).encode


def _escape(text: str) -> str:
    return re.sub(r"[&<>*_~`\[\]#|\\]", lambda found: f"&#{ord(found[0])};", text)


def _fenced(code: str, shortest: int, template: str) -> str:
    """Wraps code in backticks. Entities are not read there, so a mention is broken up instead."""
    fence = "`" * max(shortest, *(len(run) + 1 for run in re.findall("`*", code)))
    return fence + template.format(re.sub(r"<(?=at\b)", f"<{JOINER}", code, flags=re.IGNORECASE)) + fence


class Adapter:
    max_file_bytes = 30 * MIB
    dialect = Dialect(
        # A request may have 30 KB, in which the card is JSON inside JSON.
        limit=20_000,
        size=lambda text: len(_dumps(_dumps(text)).encode()),
        escape=_escape,
        styles={"bold": "**{}**", "italic": "*{}*", "struck": "~~{}~~"},
        link=lambda text, url: f"[{text}]({url.replace('(', '%28').replace(')', '%29')})",
        quote=lambda text: "> " + text.replace("\n", "\n> "),
        code=lambda text: _fenced(text, 1, " {} " if "`" in text else "{}"),
        code_block=lambda text, language: _fenced(text, 3, f"{language}\n{{}}\n"),
    )

    def __init__(self, settings: FeishuSettings) -> None:
        self._settings = settings
        self._client = self._new_client()

    def opened(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def listen(self, inbox: Inbox) -> None:
        about = lark.BaseRequest.builder().http_method(lark.HttpMethod.GET).uri("/open-apis/bot/v3/info")
        response = await self._call(self._client.request, about.token_types({lark.AccessTokenType.TENANT}))
        me = json.loads(response.raw.content)["bot"]
        async with feishu_socket.connected(self._settings) as socket, aclosing(socket.events()) as events:
            await inbox.connected(me["app_name"])
            async for payload in events:
                with skipping_unreadable("feishu"):
                    event = json.loads(payload)
                    if event["header"]["event_type"] == "im.message.receive_v1" and (
                        message := await self._incoming(event["event"], me["open_id"])
                    ):
                        await inbox.receive(message)

    async def locale_of(self, message: Incoming) -> str:
        """Goes by the service, since a message does not tell: Feishu is China's, and Lark the world's."""
        return "zh-CN" if self._settings.domain == FEISHU_DOMAINS[0] else ""

    async def timezone_of(self, message: Incoming) -> str:
        return ""

    def rate_limits(self, to: Incoming, action: Action) -> RateLimits:
        return {to.chat_id: 1 / 5, action: 60 / 1000}

    async def send(self, to: Incoming, text: str, *, plain: bool, part: int) -> str:
        return await self._send_message(to, "interactive", _card(text, plain), part)

    async def edit(self, to: Incoming, message_id: str, text: str, *, plain: bool) -> None:
        body = im.PatchMessageRequestBody({"content": _card(text, plain)})
        request = im.PatchMessageRequest.builder().message_id(message_id).request_body(body)
        await self._call(self._client.im.v1.message.patch, request)

    async def send_file(self, to: Incoming, name: str, content: bytes, *, part: int) -> None:
        body = im.CreateFileRequestBody.builder().file_type("stream").file_name(name)
        request = im.CreateFileRequest.builder().request_body(body.file(io.BytesIO(content)).build())
        stored = await self._call(self._client.im.v1.file.create, request)
        await self._send_message(to, "file", _dumps({"file_key": stored.data.file_key}), part)

    async def download(self, message: Incoming, attachment: Attachment) -> bytes:
        kind, _, key = attachment.reference.partition(":")
        request = im.GetMessageResourceRequest.builder().message_id(message.message_id)
        response = await self._call(self._client.im.v1.message_resource.get, request.file_key(key).type(kind))
        return bytes(response.raw.content)

    async def _send_message(self, to: Incoming, kind: str, content: str, part: int) -> str:
        # Feishu drops a second message with the same uuid, so a retry cannot show one twice.
        uuid = str(uuid5(NAMESPACE_URL, f"{to.event_id}/{part}"))
        fields = {"msg_type": kind, "content": content, "uuid": uuid}
        messages = self._client.im.v1.message
        if to.is_group:
            request = im.ReplyMessageRequest.builder().message_id(to.message_id)
            sent = await self._call(messages.reply, request.request_body(im.ReplyMessageRequestBody(fields)))
        else:
            body = im.CreateMessageRequestBody(fields | {"receive_id": to.chat_id})
            request = im.CreateMessageRequest.builder().receive_id_type("chat_id").request_body(body)
            sent = await self._call(messages.create, request)
        return str(sent.data.message_id)

    async def _incoming(self, event: Json, bot_id: str) -> Incoming | None:
        if event["sender"]["sender_type"] != "user":
            return None
        message, sender_id = event["message"], event["sender"]["sender_id"]["open_id"]
        is_group, mentions = message["chat_type"] != "p2p", message.get("mentions") or []
        is_follow_up = False
        if is_group and not any(each["id"].get("open_id") == bot_id for each in mentions):
            author = await self._author_of(message.get("parent_id"))
            # In a topic, every message counts as a reply to the first.
            is_follow_up = author == sender_id and bool(message.get("thread_id"))
            if not is_follow_up and author != self._settings.app_id.get_secret_value():
                return None
        text, attachments = _contents(message["message_type"], json.loads(message["content"]))
        names = {
            each["key"]: "" if each["id"].get("open_id") == bot_id else f"@{each['name']}"
            for each in mentions
        }
        return Incoming(
            event_id=message["message_id"],
            message_id=message["message_id"],
            chat_id=message["chat_id"],
            topic_id=message.get("root_id") or message["message_id"] if is_group else "",
            is_group=is_group,
            sender_id=sender_id,
            text=re.sub(r"@_user_\d+", lambda key: names.get(key[0], key[0]), text),
            attachments=attachments,
            is_follow_up=is_follow_up,
        )

    async def _author_of(self, message_id: str | None) -> str | None:
        if message_id:
            with suppress(RejectedError):
                request = im.GetMessageRequest.builder().message_id(message_id)
                response = await self._call(self._client.im.v1.message.get, request)
                return str(response.data.items[0].sender.id)
        return None

    def _new_client(self) -> Any:
        """Builds a client with no cached token, which would hide that the secret has changed."""
        app_id, secret = self._settings.credentials.values()
        builder = lark.Client.builder().app_id(app_id).app_secret(secret).domain(self._settings.domain)
        return builder.timeout(_TIMEOUT_SECONDS).cache(LocalCache()).build()

    async def _call(self, method: Callable[[Any], Any], request: Any) -> Any:
        """Makes a request in an OS thread, since even the SDK's async calls block to fetch a token."""
        try:
            response = await asyncio.to_thread(method, request.build())
        except ObtainAccessTokenException as error:
            raise CredentialsError(
                f"Feishu does not accept the app id and secret ({error.code}: {error.msg})."
            ) from None
        except (OSError, ValueError) as error:
            raise UnreachableError(f"Cannot reach Feishu: {error}") from None
        if response.success():
            return response
        if response.code in _TOO_FAST or response.raw.status_code == 429:
            headers = {name.lower(): value for name, value in response.raw.headers.items()}
            raise SlowDownError(float(headers.get("x-ogw-ratelimit-reset", 1)))
        if response.code == _FAILED_AUDIT:
            raise ContentAuditError(f"Feishu: {response.msg} ({response.code})")
        if response.code in _STALE_TOKEN:
            self._client = await asyncio.to_thread(self._new_client)
        is_transient = response.code in _STALE_TOKEN or response.raw.status_code >= 500
        raise (UnreachableError if is_transient else RejectedError)(
            f"Feishu: {response.msg} ({response.code})"
        )


def _card(text: str, plain: bool) -> str:
    element: Json = {"tag": "markdown", "content": text}
    if plain:
        element = {"tag": "div", "text": {"tag": "plain_text", "content": text}}
    return _dumps({"schema": "2.0", "config": {"update_multi": True}, "body": {"elements": [element]}})


def _contents(kind: str, content: Json) -> tuple[str, list[Attachment]]:
    if kind == "post":
        lines = [[_element(each) for each in line] for line in content["content"]]
        texts = [content.get("title") or "", *("".join(text for text, _ in line) for line in lines)]
        return "\n".join(texts), [file for line in lines for _, files in line for file in files]
    if kind in ("image", "file", "audio", "media"):
        reference = f"image:{content['image_key']}" if kind == "image" else f"file:{content['file_key']}"
        name = content.get("file_name") or _UNNAMED_FILES.get(kind, "video.mp4")
        return "", [Attachment(name=name, reference=reference)]
    return content["text"] if kind == "text" else "", []


def _element(element: Json) -> tuple[str, list[Attachment]]:
    match element["tag"]:
        case "img":
            return _contents("image", element)
        case "media":
            return _contents("media", element)
        case "at":
            return element["user_id"], []
        case "a":
            return f"{element['text']} ({element['href']})", []
    return element.get("text", ""), []
