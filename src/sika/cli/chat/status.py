"""How `sika chat` ends."""

from enum import IntEnum

from sika.errors import SikaError


class Status(IntEnum):
    """The exit statuses. The last three are what a shell reports for SIGINT, SIGPIPE and SIGTERM."""

    DONE = 0
    FAILED = 1
    BAD_USAGE = 2
    WAITING = 3
    NO_ACCESS = 4
    STOPPED = 130
    CLOSED_PIPE = 141
    TERMINATED = 143


class ChatError(SikaError):
    def __init__(self, message: str, status: Status = Status.BAD_USAGE) -> None:
        super().__init__(message)
        self.status = status
