"""Why a document cannot be read, and how that is written down."""

import re
from typing import Self

from sika.errors import SikaError

_NOTE = re.compile(r"\[(\w+)\] (.*)", re.DOTALL)


class ConversionError(SikaError):
    """A document could not be converted. The message is the reason, as a clause."""

    def __init__(self, reason: str, code: str = "conversion_failed") -> None:
        super().__init__(reason)
        self.code = code

    @property
    def note(self) -> str:
        """The code and the reason, as the converter's process reports them and as they are stored."""
        return f"[{self.code}] {self}"

    @classmethod
    def from_note(cls, note: str) -> Self:
        """Read a note. Those that version 0.1.0 stored have only the reason."""
        return cls(found[2], found[1]) if (found := _NOTE.fullmatch(note)) else cls(note)


def password_error() -> ConversionError:
    return ConversionError("it is protected by a password; save a copy without one", "document_locked")
