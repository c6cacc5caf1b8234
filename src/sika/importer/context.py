"""What the parts of one import share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from sika.importer.report import LeftOutError, Report
from sika.importer.source import DEFAULT_USER, NO_USER, Source
from sika.importer.target import Target
from sika.storage import users
from sika.storage.records import SOLE_USER

# Takes what to go through, and a `description` for its progress bar.
Track = Callable[..., Iterable[Any]]


@dataclass
class Context:
    source: Source
    target: Target
    track: Track
    report: Report = field(default_factory=Report)
    # These two are by a user's id in DeerFlow.
    emails: dict[str, str] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    # The agents that DeerFlow has, each as its user and its name in lower case.
    agents: set[tuple[str, str]] = field(default_factory=set)
    # The owner of each agent and chat that this import brings, which after a dry run no query would find.
    added: dict[str, str] = field(default_factory=dict)

    def owner_of(self, source_id: str) -> str:
        """Returns the id in Sika of a user of DeerFlow."""
        if source_id not in self.owners and source_id in (DEFAULT_USER, NO_USER):
            self.owners[source_id] = self._sole_user()
        if source_id not in self.owners:
            raise LeftOutError("its owner has no account in Sika")
        return self.owners[source_id]

    def name_of(self, source_id: str) -> str:
        return self.emails.get(source_id) or f"user {source_id or DEFAULT_USER}"

    def _sole_user(self) -> str:
        note = "What belongs to no account goes to the first admin, as whom `sika serve --no-auth` acts."
        if note not in self.report.notes:
            self.report.notes.append(note)
        if not self.target.is_dry_run:
            return self.target.database.write_blocking(users.sole_user).user_id
        admin = self.target.read(users.first_admin)
        return admin.user_id if admin else SOLE_USER
