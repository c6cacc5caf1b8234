"""Who may use a home folder: one server, or any number of the nodes of one cluster."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

from sqlalchemy import Connection, text

from sika.errors import SetupError
from sika.storage.sql import lock_name

ID_FILE = "home.id"


@contextmanager
def server_lock(home: Path, *, or_cluster: bool = False) -> Iterator[None]:
    """Locks the home. The operating system drops the lock with the process, so a crash leaves nothing."""
    with (home / "server.lock").open("a+") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if or_cluster else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Another Sika server is using {home}. Without both PostgreSQL and Redis, a home serves one "
                "process: stop the other server, or choose another folder with --home."
            ) from None
        yield


@contextmanager
def no_older_server(home: Path) -> Iterator[None]:
    """Guards an upgrade by a command that may run beside a server, which could not use the new tables."""
    with ExitStack() as held:
        try:
            held.enter_context(server_lock(home))
        except SetupError:
            raise SetupError(
                f"A server of an older Sika is using {home}. Stop it first, and make a backup: "
                "this command would upgrade the database."
            ) from None
        yield


def require_paired(db: Connection, home: Path) -> None:
    """Ties a PostgreSQL database to the one home that holds its threads' files and its logins' secret."""
    lock_name(db, "home")
    if not check_pairing(db, home):
        (home / ID_FILE).write_text(own := _id_of(home) or str(uuid4()))
        db.execute(text("INSERT INTO home VALUES (:id)"), {"id": own})


def check_pairing(db: Connection, home: Path) -> bool:
    """Whether the database has a home yet. Raises if that is another one."""
    paired = db.scalar(text("SELECT home_id FROM home"))
    if paired not in (None, _id_of(home)):
        raise SetupError(
            f"The database goes with another home folder than {home}. Every node needs the same one, on a "
            f"shared volume. If that folder is lost for good, write {paired} into {home / ID_FILE}."
        )
    return paired is not None


def _id_of(home: Path) -> str | None:
    return path.read_text().strip() if (path := home / ID_FILE).exists() else None
