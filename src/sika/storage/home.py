"""Who may use a home folder: one server, or any number of the nodes of one cluster."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from sqlalchemy import Connection, text

from sika.errors import SetupError
from sika.storage.sqltypes import lock_name

ID_FILE = "home.id"


@contextmanager
def sole_server(home: Path, *, or_cluster: bool = False) -> Iterator[None]:
    """The operating system drops the lock with the process, so a crash leaves nothing to clear."""
    with (home / "server.lock").open("a+") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if or_cluster else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Another Sika server is using {home}. Without both PostgreSQL and Redis, a home serves one "
                "process: stop the other server, or choose another folder with --home."
            ) from None
        yield


def require_paired(db: Connection, home: Path) -> None:
    """A PostgreSQL database goes with the one home that holds its threads' files and its logins' secret."""
    lock_name(db, "home")
    path, paired = home / ID_FILE, db.scalar(text("SELECT home_id FROM home"))
    own = path.read_text().strip() if path.exists() else None
    if paired is None:
        path.write_text(own := own or str(uuid4()))
        db.execute(text("INSERT INTO home VALUES (:id)"), {"id": own})
    elif own != paired:
        raise SetupError(
            f"The database goes with another home folder than {home}. Every node needs the same one, on a "
            f"shared volume. If that folder is lost for good, write {paired} into {path}."
        )
