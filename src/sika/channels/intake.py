"""Accepts a message. One transaction marks it and stores its run or notice, so it takes effect once."""

import asyncio
import io
from dataclasses import dataclass, replace
from itertools import islice
from uuid import uuid4

from pydantic import ValidationError
from sqlalchemy import Connection

from sika.agent.lead import GRAPH_ID
from sika.channels import access
from sika.channels.commands import Commands, command_in
from sika.channels.markdown import literal
from sika.channels.platform import Attachment, Incoming, Platform, RejectedError, UnreachableError
from sika.channels.rate_limits import backoff
from sika.config.channels import ChannelName, RunDefaults
from sika.config.live import LiveConfig
from sika.errors import SettingError, SikaError, TooLargeError, UnavailableError
from sika.runtime.runs.lifecycle import Admission
from sika.runtime.runs.manager import RunManager
from sika.runtime.runs.request import RunCommand, RunConfig, RunRequest, RunSpec
from sika.storage import channels, runs, threads
from sika.storage.channels import Conversation, Exchange
from sika.storage.database import Database
from sika.storage.records import Json, User, Visibility
from sika.workspace.uploads import Uploads, stored_names
from sika.workspace.workspaces import Workspaces

_DOWNLOAD_RETRIES = 3


@dataclass(frozen=True)
class Intake:
    config: LiveConfig
    database: Database
    runs: RunManager
    workspaces: Workspaces
    uploads: Uploads

    async def accept(self, channel: ChannelName, platform: Platform, exchange: Exchange) -> Exchange:
        """A refusal becomes the notice. Raises UnavailableError if it has to be tried again."""
        message = Incoming.model_validate(exchange.message)
        name, argument = command_in(message.text)
        await self.config.refresh()
        try:
            # Telegram's links to a bot send their code with /start.
            if name == "connect" or (name == "start" and argument):
                return await self.database.write(_connect, exchange, message, argument)
            user, conversation = await self.database.write(self._enter, channel, message)
            files = [] if name else await self._store_files(platform, message, conversation)
            exchange, admission = await self.database.write(
                self._decide, channel, exchange, user, conversation, files
            )
        except UnavailableError:
            raise
        except SikaError as error:
            return await self.database.write(channels.update_exchange, exchange, notice=literal(str(error)))
        if admission:
            self.runs.launch(admission)
        elif name in ("stop", "new"):
            # After /new no command could reach these runs, and later answers would wait behind theirs.
            # From the back of the queue, so that no waiting run gets its turn.
            for run in reversed(await self.database.read(runs.active, conversation.thread_id)):
                await self.runs.cancel_if_active(user, run)
        return exchange

    def _enter(self, db: Connection, channel: ChannelName, message: Incoming) -> tuple[User, Conversation]:
        user = access.user_for(db, channel, self.config.settings.channels.of(channel), message.sender_id)
        fresh = Conversation(message.address(channel), user.user_id, str(uuid4()))
        known = channels.conversation_at(db, fresh.address)
        if known is None or known.owner_id != user.user_id:
            known = fresh
        if known.model_name not in [model.name for model in self.config.settings.models]:
            known = replace(known, model_name=None)
        # Its id stays taken for a while after the thread is deleted.
        if threads.is_taken(db, known.thread_id) and not threads.find(db, user.user_id, known.thread_id):
            known = replace(known, thread_id=fresh.thread_id)
        if message.attachments:
            # Files need a thread, with which they are deleted.
            threads.create(db, user.user_id, known.thread_id, {"channel": channel}, reuse=True)
        return user, channels.save_conversation(db, known)

    async def _store_files(
        self, platform: Platform, message: Incoming, conversation: Conversation
    ) -> list[Json]:
        if not message.attachments:
            return []
        limits = self.config.settings.middleware.uploads
        if not limits.enabled:
            raise RejectedError("This server does not take files.")
        if len(message.attachments) > limits.max_files:
            raise TooLargeError(f"Send at most {limits.max_files} files at once (uploads.max_files).")
        files = self.workspaces.of(conversation.owner_id, conversation.thread_id)
        # Chat apps give every pasted picture the same name, so a name that is taken gets a number.
        taken = [upload.name for upload in await self.uploads.of(files)]
        names = stored_names([*taken, *(each.name for each in message.attachments)])[len(taken) :]
        contents: list[bytes] = []
        for attachment in message.attachments:
            room = min(limits.max_file_size, limits.max_total_size - sum(map(len, contents)))
            contents.append(await _download(platform, message, attachment, room))
        for name, content in zip(names, contents, strict=True):
            await self.uploads.save(files, name, io.BytesIO(content))
        return [
            {"filename": name, "size": len(content)} for name, content in zip(names, contents, strict=True)
        ]

    def _decide(
        self,
        db: Connection,
        channel: ChannelName,
        exchange: Exchange,
        user: User,
        conversation: Conversation,
        files: list[Json],
    ) -> tuple[Exchange, Admission | None]:
        message = Incoming.model_validate(exchange.message)
        if (stored := channels.lock_exchange(db, exchange)).is_accepted:
            return stored, None
        settings = self.config.settings
        defaults = settings.channels.run_defaults(channel, message.sender_id)
        text = message.text.strip() or ", ".join(file["filename"] for file in files) or "/help"
        commands = Commands(db, settings, channel, user, conversation)
        asked = commands.answer(text, defaults.context.get("model_name"))
        if isinstance(asked, str):
            return channels.update_exchange(db, exchange, notice=asked), None
        human = {"type": "human", "content": text, "additional_kwargs": {"files": files} if files else {}}
        chosen = {"model_name": conversation.model_name} if conversation.model_name else {}
        order = RunSpec(
            thread_id=conversation.thread_id,
            assistant_id=defaults.assistant_id or GRAPH_ID,
            request=RunRequest(
                input=None if asked.resume else {"messages": [human]},
                command=RunCommand(resume=asked.resume) if asked.resume else None,
                config=_run_config(defaults),
                context=defaults.context | chosen,
                stream_mode=["messages-tuple"],
                background=True,
            ),
            metadata={"channel": channel},
            strategy="enqueue",
            create_as=Visibility.LISTED,
        )
        admission = self.runs.admit(db, user, order)
        return channels.update_exchange(
            db, exchange, owner_id=user.user_id, run_id=admission.run.run_id
        ), admission


def _connect(db: Connection, exchange: Exchange, message: Incoming, code: str) -> Exchange:
    user = access.redeem(db, exchange.channel, message, code)
    whose = "your account" if message.is_group else literal(user.email)
    notice = f"You are linked to {whose}. From now on our conversations also show in the web app."
    return channels.update_exchange(db, exchange, notice=notice)


def _run_config(defaults: RunDefaults) -> RunConfig:
    try:
        return RunConfig.model_validate(defaults.config)
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingError(("channels", "session", "config", *first["loc"]), first["msg"]) from None


async def _download(platform: Platform, message: Incoming, attachment: Attachment, limit: int) -> bytes:
    too_large = TooLargeError(f"{attachment.name} is larger than the {limit} bytes that I can take.")
    if (attachment.size or 0) > limit:
        raise too_large
    try:
        content = await _fetch(platform, message, attachment)
    except (UnreachableError, RejectedError) as error:
        raise RejectedError(f"I could not download {attachment.name}, so I did nothing. {error}") from error
    if len(content) > limit:
        raise too_large
    return content


async def _fetch(platform: Platform, message: Incoming, attachment: Attachment) -> bytes:
    for seconds in islice(backoff(), _DOWNLOAD_RETRIES):
        try:
            return await platform.download(message, attachment)
        except UnreachableError as error:
            await asyncio.sleep(max(seconds, error.retry_after))
    return await platform.download(message, attachment)
