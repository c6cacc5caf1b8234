"""The Sika home that is imported into, and its record of what has been imported."""

import asyncio
import fcntl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from sika.agent.lead import LeadAgent
from sika.config.locations import Locations
from sika.config.settings import Settings
from sika.errors import SetupError
from sika.storage import assistants, imports
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.home import check_pairing, no_older_server, require_paired
from sika.storage.records import LEAD_GRAPH_ID, SYSTEM_OWNER
from sika.workspace import leftovers

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    locations: Locations
    settings: Settings
    is_dry_run: bool
    database: Database
    checkpointer: Checkpointer
    runner: asyncio.Runner  # the event loop that the checkpointer belongs to

    def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self.runner.run(self.database.read(query, *args, **kwargs))

    def recorded(self, key: str) -> str | None:
        """Returns the value that an item was recorded with, or None if it has never been imported."""
        return self.read(imports.recorded, key)

    def commit(self, key: str, write: Callable[[Connection], object] | None = None, value: str = "") -> None:
        """Stores an item and records it, both or neither. A dry run does nothing."""

        def write_and_record(db: Connection) -> None:
            if write:
                write(db)
            imports.record(db, key, value)

        if not self.is_dry_run:
            self.database.write_blocking(write_and_record)

    def lead_agent_id(self) -> str:
        return (
            LEAD_GRAPH_ID
            if self.is_dry_run
            else self.read(assistants.get, SYSTEM_OWNER, LEAD_GRAPH_ID).assistant_id
        )


@contextmanager
def open_target(locations: Locations, settings: Settings, *, is_dry_run: bool) -> Iterator[Target]:
    with ExitStack() as resources:
        home, is_sqlite = locations.home, settings.database.backend == "sqlite"
        if not is_dry_run:
            locations.create_home()
            resources.enter_context(_import_lock(home))
            leftovers.sweep(home)
            resources.enter_context(leftovers.writing_to(home))
        elif is_sqlite and not (home / "sika.db").exists():
            home = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="sika-import-")))
        runner, opened = resources.enter_context(asyncio.Runner()), AsyncExitStack()
        resources.callback(lambda: runner.run(opened.aclose()))

        def enter(resource: AbstractAsyncContextManager[T]) -> T:
            return runner.run(opened.enter_async_context(resource))

        database = enter(Database.open(home, settings.database, partial(no_older_server, home)))
        if not is_sqlite:
            database.write_blocking(check_pairing if is_dry_run else require_paired, home)
        if not is_dry_run:
            database.write_blocking(_add_lead_agent)
        checkpointer = enter(Checkpointer.open(database.backend.checkpoint_tables))
        yield Target(locations, settings, is_dry_run, database, checkpointer, runner)


def _add_lead_agent(db: Connection) -> None:
    """Gives the lead agent its assistant, in a home where no server has run yet."""
    if assistants.find(db, SYSTEM_OWNER, LEAD_GRAPH_ID) is None:
        assistants.seed(db, {LEAD_GRAPH_ID: LeadAgent.description})


@contextmanager
def _import_lock(home: Path) -> Iterator[None]:
    with (home / "import.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another import into {home} is running.") from None
        yield
