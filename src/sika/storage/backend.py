"""What differs between SQLite and PostgreSQL, for `Database` and the checkpointer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Connection

from sika.config.settings import DatabaseSettings
from sika.errors import UnavailableError, needing_extra
from sika.storage.checkpoints.tables import CheckpointTables
from sika.storage.sqlite import Sqlite


class Backend(Protocol):
    name: str  # for messages, so with no password
    engine_url: str
    writers: int

    def connect(self) -> Any:
        """A connection of the driver's, on which each statement commits by itself."""

    def begin(self, db: Connection) -> None: ...

    def migrate(self, upgrade: Callable[[], None]) -> None:
        """Calls `upgrade` while no other process does, and sets up what Alembic does not."""

    def unavailable(self, error: Exception) -> UnavailableError | None:
        """What to tell the caller, if `error` is the database's trouble and not the query's."""

    def checkpoint_tables(self) -> CheckpointTables: ...


def backend_for(home: Path, settings: DatabaseSettings) -> Backend:
    """Blocks."""
    if settings.backend == "sqlite":
        return Sqlite(home)
    with needing_extra("cluster", "PostgreSQL"):
        from sika.storage.postgres import Postgres
    return Postgres(settings)
