"""Accepts a message through the services. It is marked with its run or notice, and so takes effect once."""

import io
import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO
from uuid import uuid4

from pydantic import ValidationError
from sqlalchemy import Connection
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt

from sika.auth.principal import Principal
from sika.channels import access, phrases
from sika.channels.commands import Commands, Turn, command_in, worded_memory
from sika.channels.platform import Attachment, Incoming, Platform, RejectedError, UnreachableError
from sika.channels.rate_limits import wait_as_asked
from sika.channels.wording import Wording, language_in, spell_size
from sika.config.channels import ChannelName, RunDefaults
from sika.config.live import LiveConfig
from sika.errors import NotFoundError, SettingError, SikaError, TooLargeError, UnavailableError
from sika.runtime.runs.request import RunCommand, RunConfig, RunRequest, RunSpec
from sika.services.authorization import Authorizer
from sika.services.files import FileService
from sika.services.memory import MemoryService
from sika.services.runs import RunService
from sika.services.threads import ThreadService
from sika.storage import channels
from sika.storage.channels import Conversation, Exchange
from sika.storage.database import Database
from sika.storage.records import LEAD_GRAPH_ID, Json, Run, StopReason, Thread

logger = logging.getLogger(__name__)

_DOWNLOAD_ATTEMPTS = 4


class _AlreadyAcceptedError(SikaError):
    """An earlier try got as far as starting the message's run."""


@dataclass(frozen=True)
class Intake:
    config: LiveConfig
    authorizer: Authorizer
    database: Database
    threads: ThreadService
    runs: RunService
    files: FileService
    memory: MemoryService

    async def wording_for(self, channel: ChannelName, platform: Platform, message: Incoming) -> Wording:
        """Chooses the reply's language. Only an admin gets technical details, and not where others read."""
        await self.config.refresh()
        language = self.config.settings.channels.of(channel).language
        if language == "auto":
            language = language_in(await platform.locale_of(message))
        is_admin = await self.database.read(access.is_admin, channel, message.sender_id)
        return Wording(language, has_details=is_admin and not message.is_group)

    async def accept(
        self, channel: ChannelName, platform: Platform, exchange: Exchange, wording: Wording
    ) -> Exchange:
        """Gives a message its run, or a notice such as a refusal. UnavailableError means: try again."""
        await self.config.refresh()
        try:
            notice = await self._act(channel, platform, exchange, wording)
        except UnavailableError:
            raise
        except _AlreadyAcceptedError:
            notice = None
        except SikaError as error:
            notice = wording.refusal(error)
        return await self.database.write(_settle, exchange, notice)

    async def _act(
        self, channel: ChannelName, platform: Platform, exchange: Exchange, wording: Wording
    ) -> str | None:
        """Does what the message asks. Returns the notice, or None if it started a run."""
        message = Incoming.model_validate(exchange.message)
        name, argument = command_in(message.text)
        # Telegram's links to a bot send their code with /start.
        if name == "connect" or (name == "start" and argument):
            notice: str | None = await self.database.write(_connect, exchange, message, argument, wording)
        else:
            notice = await self._answer(channel, platform, exchange, message, wording)
        if notice and name and message.attachments:
            notice += f"\n\n{await self._keep_files(channel, platform, message, wording)}"
            await self.database.write(channels.update_exchange, exchange, notice=notice)
        return notice

    async def _answer(
        self,
        channel: ChannelName,
        platform: Platform,
        exchange: Exchange,
        message: Incoming,
        wording: Wording,
    ) -> str | None:
        """Carries out a known sender's command, or starts their run."""
        (name, _), settings = command_in(message.text), self.config.settings
        sender, conversation, thread = await self._enter(channel, message)
        link = await self.database.write(access.current_link, channel, message)
        if name == "memory":
            return (
                wording.say(phrases.ASK_DIRECTLY)
                if message.is_group
                else worded_memory(await self.memory.get(sender), wording)
            )
        files = [] if name else await self._store_files(sender, channel, platform, message, conversation)
        if thread and name in ("stop", "new"):
            # After /new no command could reach these runs, and later answers would wait behind theirs.
            stopped = await self.runs.cancel_matching(sender, StopReason.INTERRUPT, thread.thread_id)
            if stopped and name == "stop":
                return wording.say(phrases.STOPPING)
        defaults = settings.channels.run_defaults(channel, message.sender_id)
        text = message.text.strip() or ", ".join(file["filename"] for file in files) or "/help"
        permissions = await self.authorizer.permissions(sender)
        asked = await self.database.write(
            lambda db: Commands(db, settings, permissions, channel, conversation, thread, wording).answer(
                text, defaults.context.get("model_name")
            )
        )
        if isinstance(asked, str):
            return asked
        if name:  # It answers an approval, and the run that goes on hears of the files.
            await self._store_files(sender, channel, platform, message, conversation)

        if thread is None:
            await self.threads.create(sender, conversation.thread_id, {"channel": channel}, reuse=True)
        if message.is_group and not (thread and thread.metadata.get("shared")):
            # The group sees the answers, so this thread gets none of the sender's memory or other chats.
            await self.threads.update(sender, conversation.thread_id, {"shared": True}, None, None)
        if timezone := await platform.timezone_of(message):
            defaults = defaults.model_copy(update={"context": defaults.context | {"timezone": timezone}})
        # A schedule that the run proposes sends its results to this link.
        metadata = {"channel": channel} | ({"connection_id": link.link_id} if link else {})
        spec = _spec(conversation, defaults, asked, text, files, metadata)
        await self.runs.start(sender, spec, partial(_mark, exchange))
        return None

    async def _keep_files(
        self, channel: ChannelName, platform: Platform, message: Incoming, wording: Wording
    ) -> str:
        """Stores the files that came with a command, in the conversation as the command has left it.

        The command has been carried out, so a refusal is only worded.
        """
        try:
            sender, conversation, _ = await self._enter(channel, message)
            files = await self._store_files(sender, channel, platform, message, conversation)
        except UnavailableError:
            raise
        except SikaError as error:
            return wording.refusal(error)
        return wording.say(phrases.FILES_KEPT, names=", ".join(file["filename"] for file in files))

    async def _enter(
        self, channel: ChannelName, message: Incoming
    ) -> tuple[Principal, Conversation, Thread | None]:
        """Finds the sender's principal and conversation, and the thread if there is one yet."""
        settings, address = self.config.settings, message.address(channel)
        user = await self.database.write(
            access.user_for, channel, settings.channels.of(channel), message.sender_id
        )
        sender, stored = Principal(user), await self.database.read(channels.conversation_at, address)
        fresh = Conversation(address, user.user_id, str(uuid4()))
        known, thread = stored if stored and stored.owner_id == user.user_id else fresh, None
        if known.model_name not in [model.name for model in settings.models]:
            known = replace(known, model_name=None)
        try:
            thread = await self.threads.find(sender, known.thread_id)
        except NotFoundError:  # It is being deleted, or an `Auth` handler hides it.
            known = replace(known, thread_id=fresh.thread_id)
        if known != stored:
            await self.database.write(channels.save_conversation, known)
        return sender, known, thread

    async def _store_files(
        self,
        sender: Principal,
        channel: str,
        platform: Platform,
        message: Incoming,
        conversation: Conversation,
    ) -> list[Json]:
        if not message.attachments:
            return []
        limits = self.config.settings.middleware.uploads
        if not limits.enabled:
            raise RejectedError("Uploads are off (uploads.enabled).").coded("uploads_disabled")
        if len(message.attachments) > limits.max_files:
            problem = f"A message may have at most {limits.max_files} files (uploads.max_files)."
            raise TooLargeError(problem).coded("too_many_files", limit=limits.max_files)

        async def download() -> list[tuple[str, BinaryIO]]:
            received: list[tuple[str, BinaryIO]] = []
            room = limits.max_total_size
            for attachment in message.attachments:
                content = await _download(platform, message, attachment, min(limits.max_file_size, room))
                received.append((attachment.name, io.BytesIO(content)))
                room -= len(content)
            return received

        # Chat apps give every pasted picture the same name.
        stored = await self.files.upload(
            sender, conversation.thread_id, download, metadata={"channel": channel}, overwrite=False
        )
        return [{"filename": upload.name, "size": upload.size} for upload, _ in stored]


def _mark(exchange: Exchange, db: Connection, run: Run) -> None:
    if channels.lock_exchange(db, exchange).is_accepted:
        raise _AlreadyAcceptedError
    channels.update_exchange(db, exchange, owner_id=run.owner_id, run_id=run.run_id)


def _settle(db: Connection, exchange: Exchange, notice: str | None) -> Exchange:
    """Stores the notice, unless the message already has one or has a run."""
    stored = channels.lock_exchange(db, exchange)
    return stored if stored.is_accepted else channels.update_exchange(db, stored, notice=notice)


def _spec(
    conversation: Conversation,
    defaults: RunDefaults,
    turn: Turn,
    text: str,
    files: list[Json],
    metadata: Json,
) -> RunSpec:
    human = {"type": "human", "content": text, "additional_kwargs": {"files": files} if files else {}}
    chosen = {"model_name": conversation.model_name} if conversation.model_name else {}
    return RunSpec(
        thread_id=conversation.thread_id,
        assistant_id=defaults.assistant_id or LEAD_GRAPH_ID,
        request=RunRequest(
            input=None if turn.resume else {"messages": [human]},
            command=RunCommand(resume=turn.resume) if turn.resume else None,
            config=_run_config(defaults),
            context=defaults.context | chosen,
            stream_mode=["messages-tuple"],
            background=True,
        ),
        metadata=metadata,
        strategy="enqueue",
    )


def _connect(db: Connection, exchange: Exchange, message: Incoming, code: str, wording: Wording) -> str:
    user = access.redeem(db, exchange.channel, message, code)
    notice = wording.say(phrases.LINKED_IN_GROUP if message.is_group else phrases.LINKED, email=user.email)
    channels.update_exchange(db, exchange, notice=notice)  # in the transaction that uses the code up
    return notice


def _run_config(defaults: RunDefaults) -> RunConfig:
    try:
        return RunConfig.model_validate(defaults.config)
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingError(("channels", "session", "config", *first["loc"]), first["msg"]) from None


async def _download(platform: Platform, message: Incoming, attachment: Attachment, limit: int) -> bytes:
    too_large = TooLargeError(f"Only {limit} bytes fit (uploads.max_file_size, uploads.max_total_size).")
    too_large.coded("file_too_large", name=attachment.name, size=spell_size(limit))
    if (attachment.size or 0) > limit:
        raise too_large
    try:
        content: bytes = await AsyncRetrying(
            retry=retry_if_exception_type(UnreachableError),
            wait=wait_as_asked,
            stop=stop_after_attempt(_DOWNLOAD_ATTEMPTS),
            reraise=True,
        )(platform.download, message, attachment)
    except (UnreachableError, RejectedError) as error:
        logger.warning("Could not download a file of a message: %s", error)
        raise RejectedError(str(error)).coded("download_failed", name=attachment.name) from error
    if len(content) > limit:
        raise too_large
    return content
