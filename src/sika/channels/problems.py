"""Why a bot is not running. Its status holds that as one text: a code, and then the server's words."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

from sika.errors import SikaError

ProblemCode = Literal[
    "credentials_missing",
    "credentials_refused",
    "not_installed",
    "platform_unreachable",
    "platform_refused",
    "bot_failed",
]
_CODES: dict[str, ProblemCode] = {code: code for code in get_args(ProblemCode)}


@dataclass(frozen=True)
class Problem:
    code: ProblemCode
    message: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls(_CODES.get(error.code if isinstance(error, SikaError) else "", "bot_failed"), str(error))

    @classmethod
    def parse(cls, stored: str) -> Self:
        """Reads a status's text. What version 0.1.0 stored has no code."""
        code, _, message = stored.partition(": ")
        return cls(_CODES[code], message) if code in _CODES else cls("bot_failed", stored)

    @property
    def stored(self) -> str:
        return f"{self.code}: {self.message}"
