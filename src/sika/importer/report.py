"""What an import brought, and what it left and why."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from pydantic import ValidationError

from sika.errors import SikaError, UnavailableError, means_disk_full, spell_key

KINDS = ("accounts", "agents", "skills", "memory facts", "chats", "schedules")
_MAX_CAUSE_CHARS = 300


class Outcome(StrEnum):
    IMPORTED = "imported"
    EARLIER = "earlier"  # An earlier import brought it.
    LEFT = "left"


class LeftOutError(SikaError):
    """An item is sound, but is not imported."""


# Imports one item. It adds to the list whatever the operator should know about it.
Step = Callable[[list[str]], Outcome]


@dataclass
class Report:
    counts: Counter[tuple[str, Outcome]] = field(default_factory=Counter)
    failed: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def attempt(self, kind: str, name: str, step: Step) -> None:
        """Imports one item. Only trouble with Sika's own database or disk ends the whole import."""
        notes: list[str] = []
        try:
            outcome = step(notes)
        except Exception as error:
            self.add_error(kind, name, error)
        else:
            self.counts[kind, outcome] += 1
            self.notes += [f"{name}: {note}" for note in notes]

    def add_error(self, kind: str, name: str, error: Exception) -> None:
        if isinstance(error, UnavailableError) or means_disk_full(error):
            raise error
        self.counts[kind, Outcome.LEFT] += 1
        (self.left if isinstance(error, LeftOutError) else self.failed).append(f"{name}: {_cause(error)}")


def _cause(error: Exception) -> str:
    """Words an error in one line. Pydantic's and YAML's own texts would quote a user's data."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return ": ".join(filter(None, [spell_key(first["loc"]), first["msg"]]))
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    text = str(getattr(error, "problem", None) or error).strip().partition("\n")[0][:_MAX_CAUSE_CHARS]
    return text if isinstance(error, SikaError) else f"{type(error).__name__}: {text}"
