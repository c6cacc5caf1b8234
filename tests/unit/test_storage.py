import asyncio
import sqlite3
from contextlib import closing

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from sqlalchemy import select
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateIndex

from sika.config.settings import DatabaseSettings
from sika.errors import SetupError
from sika.storage import tables
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.sql import contains
from sika.storage.sqlite import Sqlite


async def test_a_home_from_a_newer_version_is_refused(tmp_path):
    async with Database.open(tmp_path, DatabaseSettings()) as database:
        await database.write(
            lambda db: db.exec_driver_sql("UPDATE alembic_version SET version_num = '999'").close()
        )
    with pytest.raises(SetupError, match="newer Sika"):
        async with Database.open(tmp_path, DatabaseSettings()):
            pass


def test_the_dialect_specific_parts_compile_for_postgresql():
    dialect = postgresql.dialect()
    assert "@>" in str(select(contains(tables.threads.c.metadata, {"a": 1})).compile(dialect=dialect))
    (index,) = [index for index in tables.runs.indexes if index.name == "runs_one_running"]
    assert "WHERE status = 'running'" in str(CreateIndex(index).compile(dialect=dialect))


async def test_a_sync_covers_a_write_that_waits_behind_a_slow_commit(tmp_path):
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": "", "checkpoint_id": "1"}}
    async with (
        Checkpointer.open(Sqlite(tmp_path).checkpoint_tables) as saver,
        saver.lease("t", write_behind=True) as leased,
    ):
        with closing(sqlite3.connect(tmp_path / "checkpoints.db")) as db:
            db.execute("BEGIN IMMEDIATE")
            await leased.aput_writes(config, [("a", 1)], "first")
            slow_commit = asyncio.create_task(leased.synced("t"))
            waiting = asyncio.gather(leased.aput_writes(config, [("a", 2)], "second"), leased.synced("t"))
            asyncio.get_running_loop().call_soon(db.rollback)  # Once all three have begun.
            await waiting
            assert db.execute("SELECT task_id FROM writes").fetchall() == [("first",), ("second",)]
            await slow_commit


async def test_a_write_stores_values_as_they_were_when_it_was_made(tmp_path):
    config, numbers = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}, [1]
    async with Checkpointer.open(Sqlite(tmp_path).checkpoint_tables) as saver:
        async with saver.lease("t", write_behind=True) as leased:
            await leased.aput(config, empty_checkpoint() | {"channel_values": {"numbers": numbers}}, {}, {})
            numbers.append(2)
        assert (await saver.aget(config))["channel_values"] == {"numbers": [1]}
