"""The interface between the conversation flow and a platform's adapter."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Annotated, Literal, Protocol

from pydantic import AfterValidator, BaseModel

from sika.channels.markdown import Dialect
from sika.errors import SikaError, UnavailableError

logger = logging.getLogger(__name__)

Action = Literal["send", "edit"]
RateLimits = Mapping[str, float]
"""Each rate limit that a call counts against, the narrowest first, with the seconds between two calls."""


class RejectedError(SikaError):
    """The platform will not do this, however often it is asked."""

    code = "platform_refused"


class ContentAuditError(RejectedError):
    """The platform's audit holds a message back for what it says, such as an email address."""


class UnreachableError(UnavailableError):
    """The platform cannot be used just now, which may pass."""

    code = "platform_unreachable"
    retry_after: float = 0


class CredentialsError(UnreachableError):
    """The platform does not accept the bot's credentials, so nothing that the bot asks for can work."""

    code = "credentials_refused"


class SlowDownError(UnreachableError):
    """The platform's rate limit was hit, and it asks for a wait of `retry_after` seconds."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"The platform asks to wait for {seconds:g} s.")
        self.retry_after = seconds


# Half a surrogate pair, as from an emoji that an app cut in two, could not be stored.
_StorableText = Annotated[str, AfterValidator(lambda text: re.sub("[\ud800-\udfff]", "\ufffd", text))]


class Attachment(BaseModel):
    name: _StorableText
    reference: str  # whatever the adapter needs to download it
    size: int | None = None


class Incoming(BaseModel):
    """A chat message for the bot, in the same form for every platform."""

    event_id: str  # the same each time that this message is delivered
    message_id: str
    chat_id: str
    topic_id: str = ""
    is_group: bool
    sender_id: str
    sender_name: _StorableText = ""
    sender_locale: str = ""  # an IETF language tag, if the platform sends one with the message
    text: _StorableText
    attachments: list[Attachment] = []
    # It does not address the bot, but lies in a topic that its sender began, perhaps with the bot.
    is_follow_up: bool = False

    def address(self, channel: str) -> str:
        """Returns the key of the sender's conversation in this chat and topic. Each has its own thread."""
        return "/".join((channel, self.chat_id, self.topic_id, self.sender_id))


class Inbox(Protocol):
    """Where an adapter reports its connection and its messages."""

    async def connected(self, bot_name: str) -> None: ...

    async def receive(self, message: Incoming) -> None:
        """Stores the message. Once this returns, it can be acknowledged."""


class Platform(Protocol):
    """An adapter. Its calls raise RejectedError or UnreachableError. `to` is the message being answered."""

    dialect: Dialect
    max_file_bytes: int

    def opened(self) -> AbstractAsyncContextManager[object]:
        """Holds the resources that the calls share, for the length of a block. It needs no network."""

    async def listen(self, inbox: Inbox) -> None:
        """Passes on the messages that are meant for the bot, until the connection is lost."""

    async def locale_of(self, message: Incoming) -> str:
        """Returns the IETF tag of the language that the sender most likely reads, or "". It never fails."""

    async def timezone_of(self, message: Incoming) -> str:
        """Returns the IANA name of the sender's time zone, or "". It never fails."""

    def rate_limits(self, to: Incoming, action: Action) -> RateLimits:
        """Returns the rate limits that this action counts against."""

    async def send(self, to: Incoming, text: str, *, plain: bool, part: int) -> str:
        """Sends a message and returns its id. `part` tells it from the other messages of this reply."""

    async def edit(self, to: Incoming, message_id: str, text: str, *, plain: bool) -> None: ...

    async def send_file(self, to: Incoming, name: str, content: bytes, *, part: int) -> None: ...

    async def download(self, message: Incoming, attachment: Attachment) -> bytes: ...


@contextmanager
def skipping_unreadable(channel: str) -> Iterator[None]:
    """Logs and skips an event of a shape that we do not know, so that it holds up no later one."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError):
        logger.exception("Skipped an event from %s that could not be read.", channel)
