"""Telegram, by long polling."""

import html
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from functools import partial
from urllib.parse import quote

from telegram import Bot, LinkPreviewOptions, Message, MessageEntity, ReplyParameters, User, error
from telegram.constants import ChatType, FileSizeLimit, MessageLimit, ParseMode
from telegram.request import HTTPXRequest

from sika.channels.markdown import Dialect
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
from sika.config.channels import TelegramSettings
from sika.errors import SetupError, TooLargeError

_POLL_SECONDS = 30
_TIMEOUT_SECONDS = 30
# Telegram would fetch whatever address the model wrote.
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)

_escape = partial(html.escape, quote=False)


class Adapter:
    max_file_bytes = int(FileSizeLimit.FILESIZE_UPLOAD)
    dialect = Dialect(
        limit=MessageLimit.MAX_TEXT_LENGTH,
        size=lambda text: len(text.encode("utf-16-le")) // 2,
        escape=_escape,
        styles={"bold": "<b>{}</b>", "italic": "<i>{}</i>", "struck": "<s>{}</s>"},
        link=lambda text, url: f'<a href="{html.escape(url)}">{text}</a>',
        quote="<blockquote>{}</blockquote>".format,
        code=lambda text: f"<code>{_escape(text)}</code>",
        code_block=lambda text, language: (
            f'<pre><code class="language-{language}">{_escape(text)}</code></pre>'
            if language
            else f"<pre>{_escape(text)}</pre>"
        ),
    )

    def __init__(self, settings: TelegramSettings) -> None:
        self._token = settings.bot_token.get_secret_value()
        try:
            self._http = HTTPXRequest(
                connection_pool_size=64,
                read_timeout=_TIMEOUT_SECONDS,
                pool_timeout=_TIMEOUT_SECONDS,
                media_write_timeout=_TIMEOUT_SECONDS,
            )
        except ValueError:  # Its own text has the proxy's address.
            raise SetupError(
                "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY has to begin with http://, https://, "
                "socks5:// or socks5h://."
            ).coded("platform_unreachable") from None
        self._bot = Bot(
            self._token,
            base_url=f"{settings.base_url}/bot",
            base_file_url=f"{settings.base_url}/file/bot",
            request=self._http,
            get_updates_request=self._http,
        )

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self._http:
            yield

    async def listen(self, inbox: Inbox) -> None:
        poll = partial(self._bot.get_updates, allowed_updates=["message"])
        with self._translating_errors():
            me = await self._bot.get_me()
            updates, offset = await poll(timeout=0), None
            await inbox.connected(me.username or "")
            while True:
                for update in updates:
                    with skipping_unreadable("telegram"):
                        if update.message and (message := _incoming(update.message, me)):
                            await inbox.receive(message)
                    offset = update.update_id + 1
                # Asking for later updates is what acknowledges these.
                updates = await poll(offset=offset, timeout=_POLL_SECONDS)

    async def locale_of(self, message: Incoming) -> str:
        return message.sender_locale

    async def timezone_of(self, message: Incoming) -> str:
        return ""

    def rate_limits(self, to: Incoming, action: Action) -> RateLimits:
        return {to.chat_id: 60 / 20 if to.is_group else 1, "all chats": 1 / 30}

    async def send(self, to: Incoming, text: str, *, plain: bool, part: int) -> str:
        with self._translating_errors():
            sent = await self._bot.send_message(
                to.chat_id,
                text,
                parse_mode=None if plain else ParseMode.HTML,
                link_preview_options=_NO_PREVIEW,
                message_thread_id=_topic(to),
                reply_parameters=_reply_parameters(to),
            )
        return str(sent.message_id)

    async def edit(self, to: Incoming, message_id: str, text: str, *, plain: bool) -> None:
        with self._translating_errors():
            try:
                await self._bot.edit_message_text(
                    text,
                    to.chat_id,
                    int(message_id),
                    parse_mode=None if plain else ParseMode.HTML,
                    link_preview_options=_NO_PREVIEW,
                )
            except error.BadRequest as refusal:
                if "is not modified" not in refusal.message:  # Telegram has no code for this.
                    raise

    async def send_file(self, to: Incoming, name: str, content: bytes, *, part: int) -> None:
        with self._translating_errors():
            await self._bot.send_document(
                to.chat_id,
                content,
                filename=name,
                message_thread_id=_topic(to),
                reply_parameters=_reply_parameters(to),
            )

    async def download(self, message: Incoming, attachment: Attachment) -> bytes:
        # Not through `get_file`, which would read the path from our own disk if there were such a file.
        with self._translating_errors():
            file_id = quote(attachment.reference)
            try:
                found = await self._http.post(f"{self._bot.base_url}/getFile?file_id={file_id}")
            except error.BadRequest as refusal:
                if "too big" not in refusal.message:  # Telegram has no code for this.
                    raise
                too_large = TooLargeError("Telegram does not let a bot fetch a file this large.")
                raise too_large.coded("file_too_large", name=attachment.name, size="20 MB") from None
            if not (isinstance(found, dict) and found.get("file_path")):
                raise RejectedError("Telegram does not offer the file.")
            return await self._http.retrieve(f"{self._bot.base_file_url}/{quote(found['file_path'])}")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turns the SDK's errors into ours. None keeps its cause, since every URL holds the token."""
        try:
            yield
        except error.RetryAfter as slow:
            wait: float | timedelta = slow.retry_after
            raise SlowDownError(wait.total_seconds() if isinstance(wait, timedelta) else wait) from None
        except error.InvalidToken:
            raise CredentialsError("Telegram does not accept the bot token.") from None
        except error.TelegramError as failure:
            is_final = isinstance(failure, error.BadRequest | error.Forbidden | error.ChatMigrated)
            said = failure.message.replace(self._token, "(the token)")
            raise (RejectedError if is_final else UnreachableError)(f"Telegram: {said}") from None


def _topic(to: Incoming) -> int | None:
    return int(to.topic_id) if to.topic_id else None


def _reply_parameters(to: Incoming) -> ReplyParameters | None:
    return ReplyParameters(int(to.message_id), allow_sending_without_reply=True) if to.is_group else None


def _incoming(message: Message, me: User) -> Incoming | None:
    sender, text = message.from_user, message.text or message.caption or ""
    # One who writes in a chat's name has a stand-in as the sender, which others share.
    if not sender or sender.is_bot or message.sender_chat or not (text or message.effective_attachment):
        return None
    is_group = message.chat.type != ChatType.PRIVATE
    if is_group and not _is_addressed_to(message, me):
        return None
    return Incoming(
        # Each bot numbers a private chat's messages afresh.
        event_id=f"{me.id}/{message.chat_id}/{message.message_id}",
        message_id=str(message.message_id),
        chat_id=str(message.chat_id),
        topic_id=str(message.message_thread_id) if message.is_topic_message else "",
        is_group=is_group,
        sender_id=str(sender.id),
        sender_name=sender.name,
        sender_locale=sender.language_code or "",
        text=re.sub(rf"@{me.username}\b", "", text, flags=re.IGNORECASE),
        attachments=_attachments(message),
    )


def _is_addressed_to(message: Message, me: User) -> bool:
    kinds: list[str] = [MessageEntity.MENTION, MessageEntity.BOT_COMMAND]
    named = (message.parse_entities(kinds) | message.parse_caption_entities(kinds)).values()
    parent = message.reply_to_message
    return any(name.lower().endswith(me.name.lower()) for name in named) or bool(
        parent and parent.from_user and parent.from_user.id == me.id
    )


def _attachments(message: Message) -> list[Attachment]:
    offered = (
        (message.document, "file-{}"),
        (message.photo[-1] if message.photo else None, "photo-{}.jpg"),
        (message.audio, "audio-{}.mp3"),
        (message.voice, "voice-{}.ogg"),
        (message.video, "video-{}.mp4"),
    )
    return [
        Attachment(
            name=getattr(file, "file_name", None) or name.format(message.message_id),
            reference=file.file_id,
            size=file.file_size,
        )
        for file, name in offered
        if file
    ]
