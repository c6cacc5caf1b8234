"""Copies the two SQLite files as they were at one instant, while a server writes to them.

Copied one after the other, they disagree in either order: a run is finished but its answer is missing, or a
thread has turns that no run made. As of one instant they are what a crash leaves, which the server can mend.
"""

import sqlite3
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from sika.backup.archive import DATABASES, MAIN_DATABASE, ProgressReporter
from sika.storage.records import Visibility

_PAGES_PER_STEP = 2048
_LOCK_SECONDS = 30


def copy(home: Path, target: Path, reporter: ProgressReporter) -> list[Path]:
    """Copy the databases of `home` into the folder `target`, and return the copies."""
    with ExitStack() as snapshots:
        sources = {}
        # While one file stands still, both snapshots are of the same instant. Writers wait only for this.
        with _connect(home / MAIN_DATABASE) as lock:
            lock.execute("BEGIN IMMEDIATE")
            for name in DATABASES:
                if (home / name).exists():
                    sources[name] = source = snapshots.enter_context(_connect(home / name))
                    source.execute("BEGIN")
                    source.execute("SELECT count(*) FROM sqlite_master").fetchall()
        for name, source in sources.items():
            _copy_one(source, target / name, reporter)
    return [target / name for name in sources]


def thread_ids(folder: Path) -> set[str]:
    """Return the ids of the threads that are not deleted."""
    with _connect(folder / MAIN_DATABASE) as tables:
        rows = tables.execute("SELECT thread_id FROM threads WHERE visibility != ?", [Visibility.DELETED])
        return {thread_id for (thread_id,) in rows}


def mark_deleted(folder: Path, deleted: set[str]) -> None:
    with _connect(folder / MAIN_DATABASE) as tables:
        rows = [(Visibility.DELETED, thread_id) for thread_id in deleted]
        tables.executemany("UPDATE threads SET visibility = ? WHERE thread_id = ?", rows)


def _connect(path: Path) -> closing[sqlite3.Connection]:
    """Open a database, and never create the file."""
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", _LOCK_SECONDS, uri=True, isolation_level=None))


def _copy_one(source: sqlite3.Connection, target: Path, reporter: ProgressReporter) -> None:
    (page_size,) = source.execute("PRAGMA page_size").fetchone()
    progress = partial(reporter.progress, f"Copying {target.name}")
    with closing(sqlite3.connect(target)) as copied:
        source.backup(
            copied,
            pages=_PAGES_PER_STEP,
            progress=lambda _, left, total: progress((total - left) * page_size, total * page_size),
        )
        if (verdict := copied.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            reporter.message(f"{target.name} is damaged, and is copied as it is: {verdict}")
