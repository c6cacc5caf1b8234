"""A released database becomes what a new one is, and keeps its actors and the webhooks that it owes."""

import json
import sqlite3
import tarfile
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, text
from support.homes import HOMES

from sika.config.settings import DatabaseSettings
from sika.runtime.threads.branches import Fork, forks_of, reachable
from sika.storage import assistants, branches, channels, crons, jobs, migrations, runs, tables, usage
from sika.storage.database import Database

GUEST = json.dumps({"own_id": "guest-bob", "claims": {"identity": "bob", "team": "blue"}})
THEN = "'2001-01-01 00:00:00.000000'"
RUN = (
    "INSERT INTO runs (run_id, thread_id, owner_id, assistant_id, graph_id, multitask_strategy, position, "
    "status, attempt, created_at, updated_at, metadata, kwargs, visitor, ended_at, webhook_due_at, "
    f"webhook_attempts) VALUES ('{{}}', 't', 'ada', 'a', 'g', 'reject', {{}}, '{{}}', 1, {THEN}, {THEN}, "
    "'{{}}', '{{}}', {}, {}, {}, 2)"
)
# The second turn's versions are under "start", as that release put them when the first turn was not loaded.
VERSIONS = {
    "start": [{"message_id": "q2-old", "checkpoint_id": "k1"}, {"message_id": "q2"}],
    "a2-old": [{"message_id": "q3", "checkpoint_id": "k2"}, {"message_id": "q3-new", "checkpoint_id": "k3"}],
    "odd": "Some other use of the key.",
}
ROWS = [
    f"INSERT INTO users (user_id, email, is_admin, created_at) VALUES ('ada', 'ada (guest)', false, {THEN})",
    "INSERT INTO assistants (assistant_id, owner_id, graph_id, name, config, context, metadata, version, "
    f"created_at, updated_at) VALUES ('a', 'ada', 'g', 'a', '{{}}', '{{}}', '{{}}', 1, {THEN}, {THEN})",
    "INSERT INTO threads (thread_id, owner_id, visibility, status, metadata, paused, interrupts, run_count, "
    f"created_at, updated_at) VALUES ('t', 'ada', 'listed', 'busy', '{{}}', false, '{{}}', 3, "
    f"{THEN}, {THEN})",
    f"UPDATE threads SET metadata = '{json.dumps({'branches': VERSIONS})}' WHERE thread_id = 't'",
    *(
        "INSERT INTO messages (thread_id, seq, owner_id, fingerprint, message_id, created_at, content) "
        f"VALUES ('t', {seq}, 'ada', 0, '{message_id}', {THEN}, '{{}}')"
        for seq, message_id in enumerate(("q1", "a1", "q2"), start=1)
    ),
    RUN.format("own", 1, "success", "NULL", THEN, "NULL"),
    RUN.format("owed", 2, "success", f"'{GUEST}'", THEN, THEN),
    RUN.format("unfinished", 3, "running", "NULL", "NULL", THEN),
    "INSERT INTO daily_usage (owner_id, day, model, calls, input_tokens, output_tokens) "
    "VALUES ('ada', '2001-01-01', 'old', 1, 7, 3)",
    """UPDATE runs SET metadata = '{"cron_id": "c"}'""",
    *(
        "INSERT INTO channel_links (channel, sender_id, link_id, sender_name, owner_id, created_at) "
        f"VALUES ('telegram', '{sender}', '{sender}', '', 'ada', {THEN})"
        for sender in (7, 8)
    ),
    *(
        f"INSERT INTO channel_conversations (address, owner_id, thread_id) VALUES ('{address}', 'ada', 't')"
        for address in ("telegram/7//7", "telegram/-100//7", "telegram/-100//8")
    ),
    "INSERT INTO crons (cron_id, owner_id, assistant_id, schedule, timezone, payload, metadata, enabled, "
    "visitor, created_at, updated_at) "
    f"VALUES ('c', 'ada', 'a', '* * * * *', 'UTC', '{{}}', '{{}}', true, '{GUEST}', {THEN}, {THEN})",
]


@pytest.fixture(params=["sqlite", "postgres"])
def released(request, tmp_path):
    """The home and the settings of a database as 0.1.0 left it, with ROWS in it."""
    with tarfile.open(HOMES / "0.1.0.tar.gz") as tar:
        tar.extract("home/sika.db", tmp_path, filter="data")
    settings, url = DatabaseSettings(), f"sqlite:///{tmp_path}/home/sika.db"
    if request.param == "postgres":
        address = request.getfixturevalue("postgres").new_database()["postgres_url"]
        with psycopg.connect(address) as session:
            session.execute((HOMES / "0.1.0.postgres.sql").read_text())
        settings = DatabaseSettings(backend="postgres", postgres_url=address)
        url = address.replace("://", "+psycopg://")
    with create_engine(url, poolclass=NullPool).begin() as db:
        for row in ROWS:
            db.exec_driver_sql(row)
    return tmp_path / "home", settings


def shape(db):
    """Alembic's own comparison leaves out defaults, and the conditions of indexes."""
    ours = {
        # The full-text index is made by plain SQL, and is compared below.
        "include_name": lambda name, kind, _: (
            name in tables.schema.tables if kind == "table" else name != "passage_terms"
        ),
        # On SQLite, this one keeps the type that it was declared with, which changes nothing there.
        "compare_type": lambda context, _, column, *__: (
            False if context.dialect.name == "sqlite" and column is tables.messages.c.content else None
        ),
    }
    context = MigrationContext.configure(db, opts=ours)
    queries = (
        "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL",
        "SELECT t.name, c.name, c.dflt_value FROM sqlite_master t, pragma_table_info(t.name) c",
    )
    if db.dialect.name != "sqlite":
        queries = (
            "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename != 'alembic_version'",
            "SELECT table_name, column_name, coalesce(column_default, '') FROM information_schema.columns "
            "WHERE table_schema = 'public'",
        )
    stored = [sorted(db.execute(text(query))) for query in queries]
    return context.get_current_revision(), compare_metadata(context, tables.schema), stored


async def test_the_migrations_build_what_a_new_database_gets(released, request, tmp_path):
    home, settings = released
    fresh = settings
    if settings.backend == "postgres":
        address = request.getfixturevalue("postgres").new_database()["postgres_url"]
        fresh = DatabaseSettings(backend="postgres", postgres_url=address)
    async with Database.open(home, settings) as migrated, Database.open(tmp_path, fresh) as new:
        assert await migrated.read(shape) == await new.read(shape)
        assert (await migrated.read(shape))[:2] == (migrations.REVISION, [])


@pytest.mark.parametrize("released", ["sqlite"], indirect=True)
async def test_an_upgrade_takes_no_room_for_a_copy_of_the_messages(released):
    home, settings = released
    with closing(sqlite3.connect(home / "sika.db")) as db, db:
        db.execute("UPDATE messages SET content = json_object('content', hex(zeroblob(100000)))")
    before = (home / "sika.db").stat().st_size
    async with Database.open(home, settings):
        assert sum(file.stat().st_size for file in home.glob("sika.db*")) < 1.2 * before


async def test_the_schema_of_0_2_0_on_postgres_becomes_that_too(postgres, tmp_path):
    old, fresh = (postgres.new_database()["postgres_url"] for _ in range(2))
    with psycopg.connect(old) as session:
        session.execute((HOMES / "0.2.0.postgres.sql").read_text())
    shapes = []
    for address in (old, fresh):
        async with Database.open(
            tmp_path, DatabaseSettings(backend="postgres", postgres_url=address)
        ) as opened:
            shapes.append(await opened.read(shape))
    assert shapes[0] == shapes[1]


async def test_the_branches_in_a_threads_metadata_move_to_their_table(released):
    async with Database.open(*released) as database:
        starts = await database.read(branches.starts, "t")
        (fork,) = await database.read(forks_of, "t")
        left = await database.read(reachable, "t", "q2-old")
    assert sorted(starts) == [("a1", "q2-old"), ("a2-old", "q3"), ("a2-old", "q3-new")]
    assert (fork, left.checkpoint_id) == (Fork(3, ["q2-old", "q2"], "q2"), "k1")


async def test_a_guest_stays_the_actor_and_an_owed_webhook_becomes_a_job(released):
    async with Database.open(*released) as database:
        own, owed = [await database.read(runs.by_id, run_id) for run_id in ("own", "owed")]
        cron = await database.read(crons.get, "ada", "c")
        (job,) = await database.read(jobs.due, ["webhook"], [], 10)
    bob = ("ada", "guest-bob", {"identity": "bob", "team": "blue"})
    assert [(each.owner_id, each.actor_id, each.actor_claims) for each in (own, owed, cron)] == [
        ("ada", "ada", None),
        bob,
        bob,
    ]
    assert (job.run_id, job.user_id, job.attempts) == ("owed", "guest-bob", 2)


async def test_a_cron_learns_its_last_run_and_outlives_its_assistant(released):
    async with Database.open(*released) as database:
        await database.write(lambda db: assistants.delete(db, assistants.get(db, "ada", "a")))
        cron = await database.read(crons.get, "ada", "c")
    assert (cron.last_run_id, cron.enabled, cron.last_error_code) == ("owed", False, "assistant_deleted")


async def test_earlier_usage_has_no_known_price(released):
    async with Database.open(*released) as database:
        (row,) = await database.read(usage.of_month, None, "2001-01")
    assert (row["email"], row["input_tokens"], row["currency"]) == ("ada (guest)", 7, "")


async def test_a_link_learns_its_direct_chat_from_a_conversation_there(released):
    async with Database.open(*released) as database:
        links = await database.read(channels.links_of, "ada")
    assert {link.sender_id: link.chat_id for link in links} == {"7": "7", "8": None}
