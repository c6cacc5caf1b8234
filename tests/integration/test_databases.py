"""What the databases themselves hold to."""

import sqlite3

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine
from support.scripted_model import Reply

from sika.storage import migrations, tables

pytestmark = pytest.mark.both_backends


def test_the_migrations_build_it_on_postgresql_too(postgres):
    url = postgres.new_database()["postgres_url"].replace("://", "+psycopg://")
    with create_engine(url, poolclass=NullPool).begin() as db:
        migrations.upgrade(db)
        assert compare_metadata(MigrationContext.configure(db), tables.schema) == []


async def test_the_database_itself_allows_one_running_run_on_a_thread(server, chat, model):
    live = await chat.start(model.script(Reply(["a", "b"], pause_after=1)))
    queued = await chat.start(model.script(), multitask_strategy="enqueue")
    await chat.follow(live, until="a")
    with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError)):
        server.sql(f"UPDATE runs SET status = 'running' WHERE run_id = '{queued}'")
    await chat.client.threads.delete(chat.id)
