"""Copies a SQLite home into an empty PostgreSQL database, as one transaction."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import EXT_DELTA_SNAPSHOT
from sqlalchemy import Connection, Table, func, select

from sika.compat.checkpoints import DeltaSnapshot
from sika.config.settings import DatabaseSettings
from sika.errors import SetupError
from sika.storage import tables
from sika.storage.checkpoints.serializer import Boxed, compressed, decompressed
from sika.storage.checkpoints.tables import CheckpointTables, Statements
from sika.storage.database import Database
from sika.storage.home import require_paired, server_lock

# Takes what to go through, with its `total` and a `description`.
Track = Callable[..., Iterable[Any]]

_ROWS_AT_ONCE = 500


class _Verbatim:
    """Takes a checkpoint apart without building its objects, whose classes only their graph may know."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = decompressed(*data)
        if kind != "msgpack":
            return content
        return ormsgpack.unpackb(content, ext_hook=_unbuilt, option=ormsgpack.OPT_NON_STR_KEYS)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        value = obj.value if isinstance(obj, Boxed | DeltaSnapshot) else obj
        return compressed("msgpack", ormsgpack.packb(value, option=ormsgpack.OPT_NON_STR_KEYS))


def _unbuilt(code: int, data: bytes) -> object:
    """The PostgreSQL saver has to recognise a snapshot."""
    return (
        DeltaSnapshot(ormsgpack.Ext(code, data)) if code == EXT_DELTA_SNAPSHOT else ormsgpack.Ext(code, data)
    )


async def transfer(home: Path, settings: DatabaseSettings, track: Track) -> dict[str, int]:
    """Returns the number of rows in each table."""
    if not await asyncio.to_thread((home / "sika.db").is_file):
        raise SetupError(f"There is no sika.db in {home}. Name the home folder with --home.")
    # Nobody else is using the database, and reading a large thread may take a while.
    patient = settings.model_copy(update={"stall_seconds": 3600})
    with server_lock(home):
        async with Database.open(home, DatabaseSettings()) as source, Database.open(home, patient) as target:
            return await target.write(_copy_all, source, home, track)


def _copy_all(db: Connection, source: Database, home: Path, track: Track) -> dict[str, int]:
    from sika.storage.checkpoints.on_postgres import PostgresTables

    if db.scalar(select(func.count()).select_from(tables.users)):
        raise SetupError("The PostgreSQL database already has users. Give `sika migrate` an empty one.")
    require_paired(db, home)
    # A server may have been started on it once.
    for table in (tables.assistants, tables.channel_statuses, tables.channel_exchanges):
        db.execute(table.delete())
    with source.engine.connect() as origin:
        counts = {table.name: _copy_table(origin, db, table, track) for table in tables.schema.sorted_tables}
        thread_ids = origin.scalars(select(tables.threads.c.thread_id)).all()
    session: Any = db.connection.driver_connection
    new = PostgresTables(lambda: session, lambda _: None)
    with closing(source.backend.checkpoint_tables()) as old:
        old.use(_Verbatim())
        new.use(_Verbatim())
        for thread_id in track(thread_ids, description="checkpoints"):
            _copy_checkpoints(old, new, thread_id)
    return counts


def _copy_table(origin: Connection, db: Connection, table: Table, track: Track) -> int:
    count = origin.scalar(select(func.count()).select_from(table)) or 0
    pages = origin.execute(select(table)).mappings().partitions(_ROWS_AT_ONCE)
    for page in track(pages, total=-(-count // _ROWS_AT_ONCE), description=table.name) if count else ():
        db.execute(table.insert(), [dict(row) for row in page])
    if (counter := table.autoincrement_column) is not None:
        db.execute(
            select(func.setval(func.pg_get_serial_sequence(table.name, counter.name), func.max(counter)))
        )
    return count


def _copy_checkpoints(old: CheckpointTables, new: CheckpointTables, thread_id: str) -> None:
    stored: set[tuple[str, str, Any]] = set()
    for saved in old.saver.list({"configurable": {"thread_id": thread_id}}):
        namespace = saved.config["configurable"]["checkpoint_ns"]
        values, versions = saved.checkpoint["channel_values"], saved.checkpoint["channel_versions"]
        fresh = {k: v for k, v in versions.items() if k in values and (namespace, k, v) not in stored}
        stored |= {(namespace, *pair) for pair in fresh.items()}
        parent = saved.parent_config or {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}
        new.saver_onto(statements := Statements()).put(parent, saved.checkpoint, saved.metadata, fresh)
        new.execute_noted(statements)
    new.put_back(
        thread_id, old.query(f"SELECT {old.columns[old.writes]} FROM writes WHERE thread_id = ?", thread_id)
    )
    for point in old.query("SELECT * FROM restore_points WHERE thread_id = ?", thread_id):
        new.query("INSERT INTO restore_points VALUES (?, ?, ?)", *point)
