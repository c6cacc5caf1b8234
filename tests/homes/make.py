"""Writes VERSION.tar.gz here: a backup of a small home, as a real server of this version leaves it.

It also writes VERSION.postgres.sql, the schema that this version makes on PostgreSQL. Run it once
for each release that stores something in a new form, and never make an older archive again:

    PYTHONPATH=tests .venv/bin/python tests/homes/make.py

test_old_homes.py opens every archive, and expects what is done here. Nothing in the home may expire or
fall due, and its secrets are the test values in support/homes.py.
"""

import asyncio
import gzip
import re
import socket
import sys
import tempfile
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import zstandard
from sqlalchemy import create_mock_engine
from support.chat import AGENT, Chat
from support.homes import ADA, BOB, CY, HOMES, LOGBOOK, LONG_TURNS, REPORT, SALES, SKILL, TODOS
from support.knowledge import User
from support.scripted_model import Reply, ScriptedModel, in_turn
from support.server import TESTS, Server, run_cli

from sika.auth.tokens import digest
from sika.backup.archive import DATABASES
from sika.storage.checkpoints.serializer import decompressed
from sika.storage.compression import CompressedMessage
from sika.storage.migrations import REVISION
from sika.storage.tables import schema


def sika(server, *arguments, stdin=""):
    result = run_cli(server.folder, *arguments, stdin=stdin)
    result.check_returncode()
    return result.stdout.strip()


def add_user(server, user, *options):
    sika(server, "user", "add", user.email, "--password-stdin", *options, stdin=user.password)
    random = sika(server, "token", "create", user.email, "--name", "tests")
    server.sql(f"UPDATE tokens SET digest = '{digest(user.token)}' WHERE digest = '{digest(random)}'")


async def new_chat(client, thread_id, **options):
    await client.threads.create(thread_id=thread_id, **options)
    return Chat(client, thread_id)


async def say(chat, model, text, *replies, assistant=AGENT, **options):
    model.by_model["scripted"] = in_turn(*replies)
    await chat.client.runs.wait(
        chat.id, assistant, input={"messages": [{"role": "user", "content": text}]}, **options
    )


async def as_ada(client, model):
    http = client.http.client
    sales = await new_chat(client, "sales", metadata={"project": "harbour"})
    (await sales.upload((SALES.name, SALES.read_bytes()), wait=True)).raise_for_status()
    await say(
        sales,
        model,
        "Report on the sales.",
        Reply(calls=[("write_file", {"path": REPORT, "content": "# Sales\n"})]),
        Reply(calls=[("present_files", {"filepaths": [REPORT]})]),
        "Here is the report.",
    )
    await say(sales, model, "谢谢", "不客气")
    run_id = (await client.runs.list(sales.id))[0]["run_id"]
    feedback = {"rating": 1, "comment": "Polite."}
    (await http.post(f"/threads/{sales.id}/runs/{run_id}/feedback", json=feedback)).raise_for_status()
    (await http.patch(f"/threads/{sales.id}", json={"title": "Harbour sales"})).raise_for_status()

    # One call is done and the other waits, so the pause holds a pending write too.
    calls = [("write_file", {"path": "a.txt", "content": "one"})]
    calls += [("str_replace", {"path": "a.txt", "old_str": "one", "new_str": "two"})]
    await say(await new_chat(client, "approval"), model, "Edit the file.", Reply(calls=calls))

    await client.store.put_item(["notes"], "colour", {"likes": "green"})
    pirate = await client.assistants.create(AGENT, name="Pirate", context={"soul": "Speak like a sailor."})
    await client.assistants.update(pirate["assistant_id"], context={"soul": "Speak like a pirate."})
    await client.crons.create(
        pirate["assistant_id"],
        schedule="0 9 1 1 *",
        timezone="Europe/Berlin",
        input={"messages": [{"role": "user", "content": "Happy new year."}]},
        enabled=False,
    )


async def as_bob(client, model):
    asking = Reply(calls=[("ask_clarification", {"question": "Where to?"})])
    await say(await new_chat(client, "question"), model, "Plan a trip.", asking)
    # In 0.1.0, this was long enough for a snapshot of the messages, with more of them after it.
    long = await new_chat(client, "long")
    for turn in range(LONG_TURNS):
        await say(long, model, f"Question {turn}.", f"Answer {turn}.")


async def as_cy(client, model):
    cy = User(CY, client.http.client, client)
    project_id = await cy.project(("fees.txt", b"A berth costs nine crowns."), instructions="Be exact.")
    await cy.call("POST", f"/projects/{project_id}/members", {"email": BOB.email, "role": "reader"})
    await cy.call("POST", "/memory/facts", {"content": "Sails on Sundays."})
    await cy.call("POST", "/user-skills", {"content": SKILL})
    me = await cy.call("GET", "/v1/auth/me")
    await cy.call("POST", "/groups", {"name": "Crew", "member_ids": [me["id"]]})
    await cy.call("POST", "/budgets", {"unit": "tokens", "amount": 10**9})

    chat = await new_chat(client, "berth", metadata={"project_id": project_id})
    await say(chat, model, "Is there a berth?", "Yes.")
    fork = await client.threads.update_state(chat.id, {"todos": TODOS})
    for question, answer in (("Where?", "Pier one."), ("How much?", "Nine crowns.")):
        await say(chat, model, question, answer, checkpoint_id=fork["checkpoint"]["checkpoint_id"])
    await cy.call("POST", f"/threads/{chat.id}/shares", {})

    write = Reply(calls=[("write_file", {"path": "log.txt", "content": LOGBOOK})])
    read = Reply(calls=[("read_file", {"path": "log.txt"})])
    await say(await new_chat(client, "logbook"), model, "Keep a logbook.", write, read, "Kept.")
    await cy.indexed()


def readable_values(server):
    """All that the databases hold. Compressed bytes are unpacked, since they could hide or mimic a word."""
    for file in DATABASES:
        for (table,) in server.sql("SELECT name FROM sqlite_master WHERE type = 'table'", file):
            for value in chain(*server.sql(f"SELECT * FROM {table}", file)):
                data = value if isinstance(value, bytes) else str(value).encode()
                if not data.startswith(zstandard.FRAME_HEADER):
                    yield data
                elif table == "messages":
                    yield str(CompressedMessage().process_result_value(data, None)).encode()
                else:
                    yield decompressed("+zstd", data)[1]


def require_portable(server, archive):
    readable = b"\n".join(readable_values(server))
    assert not re.search(rf"\b{re.escape(socket.gethostname())}\b".encode(), readable), "It names this host."
    # The whole archive too, for its files and for what was deleted from the databases.
    everything = readable + gzip.decompress(archive.read_bytes())
    for ours in (server.folder, TESTS.parent, f"{Path.home()}/", sys.prefix, "127.0.0.1"):
        assert str(ours).encode() not in everything, f"It holds {ours}."


async def make(folder, model, target):
    server = Server(folder, {"models": [model.entry()], "middleware": {"approval": {"tools": "str_replace"}}})
    add_user(server, ADA, "--admin")
    add_user(server, BOB)
    add_user(server, CY, "--admin")
    (server.home / "secret.key").write_text("a test secret, which signs nothing that matters")
    server.start()
    try:
        for user, act in ((ADA, as_ada), (BOB, as_bob), (CY, as_cy)):
            async with await server.client(user.token) as client:
                await act(client, model)
        server.stop()
    finally:
        server.close()
    sika(server, "backup", str(draft := folder / target.name))
    require_portable(server, draft)
    with target.open("xb") as file:
        file.write(draft.read_bytes())


def write_postgres_schema(target):
    statements = []

    def note(statement, *_, **__):
        statements.append(str(statement.compile(dialect=engine.dialect)).strip().expandtabs(2))

    schema.create_all(engine := create_mock_engine("postgresql://", note), checkfirst=False)
    statements.append("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
    statements.append(f"INSERT INTO alembic_version VALUES ('{REVISION}')")
    with target.open("x") as file:
        file.write(f"-- Sika's own tables on PostgreSQL, as release {version('sika')} created them.\n")
        file.writelines(each.replace(" \n", "\n") + ";\n" for each in statements)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(make(Path(scratch), ScriptedModel(), HOMES / f"{version('sika')}.tar.gz"))
    write_postgres_schema(HOMES / f"{version('sika')}.postgres.sql")
