"""The home folder is on a real file system of a few megabytes, in a mount namespace of the server's own."""

import asyncio
import errno
import shutil
import sys
from pathlib import Path

import psutil
import pytest
from support.chat import Chat, contents
from support.scripted_model import Reply, words
from support.server import Server, eventually

pytestmark = [pytest.mark.slow, pytest.mark.sqlite_only]

FULL = "The server's disk is full"


def start_on_small_disk(server, before=""):
    """Returns the path by which its home is reached from out here."""
    seed = shutil.move(server.home, server.folder / "seed")
    server.command = [
        *(
            "bwrap",
            "--dev-bind",
            "/",
            "/",
            "--die-with-parent",
            "--size",
            str(8 << 20),
            "--tmpfs",
            server.home,
        ),
        *("sh", "-c", f'cp -a "{seed}/." "{server.home}"; {before} exec "$@"', "sh"),
        *(sys.executable, "-m", "support.guarded_main", *server.arguments),
    ]
    (inside,) = psutil.Process(server.start().process.pid).children()
    return inside, Path(f"/proc/{inside.pid}/root{server.home}")


def fill(home):
    with pytest.raises(OSError, match=str(errno.ENOSPC)):
        (home / "filler").write_bytes(bytes(9 << 20))


async def test_a_full_disk_is_named_harms_nothing_and_needs_no_restart(
    own_server, model, bubblewrap, tmp_path
):
    server = own_server(runs={"sweep_seconds": 0.5})
    server.home.mkdir()
    client, http = await server.client(), await server.http()
    process, home = start_on_small_disk(server)
    kept, streaming, waiting = [await Chat.open(client) for _ in range(3)]
    await kept.say(model.script("Kept."))
    await kept.upload(("notes.txt", b"first"))
    before, reply = await kept.state(), Reply(words(50), pause_after=10)
    scripts = model.script(reply), model.script(reply)
    events = asyncio.create_task(streaming.stream(scripts[0]))
    result = asyncio.create_task(waiting.say(scripts[1]))
    await eventually(lambda: all(script.requests for script in scripts))
    notes = f"/threads/{kept.id}/artifacts/mnt/user-data/uploads/notes.txt"

    fill(home)
    reply.resume.set()
    error, end = (await events)[-2:]
    assert (error.event, end.event) == ("error", "end")
    assert FULL in error.data["message"]
    with pytest.raises(Exception, match=FULL):
        await result
    for refusal in (
        await http.post("/threads", json={}),
        await http.post(f"/threads/{kept.id}/runs", json={"input": model.script().input}),
        await http.post(f"/threads/{kept.id}/state", json={"values": model.script().input}),
        await http.patch(f"/threads/{kept.id}", json={"metadata": {"a": 1}}),
        await http.delete(f"/threads/{kept.id}"),
        await kept.upload(("notes.txt", b"second")),
    ):
        assert (refusal.status_code, FULL in refusal.text) == (503, True), refusal.request
    assert (await kept.state(), (await http.get(notes)).content) == (before, b"first")

    # What a crash at this moment would leave.
    process.suspend()
    shutil.copytree(home, tmp_path / "copy" / ".sika")
    process.resume()
    (home / "filler").unlink()
    copy = Server(tmp_path / "copy", server.config).start()
    try:
        for each in (server, copy):
            client = await each.client(await server.token())
            assert await Chat(client, kept.id).state() == before
            for chat, script in zip((streaming, waiting), scripts, strict=True):
                chat = Chat(client, chat.id)
                await eventually(lambda chat=chat: is_idle(chat))
                assert await chat.contents() == [script.text, "".join(words(50))]
            assert contents(await Chat(client, kept.id).say(model.script("Again.")))[-1] == "Again."
            assert "Traceback" not in each.log, each.log
        for file in ("sika.db", "checkpoints.db"):
            assert copy.sql("PRAGMA integrity_check", file) == [("ok",)]
    finally:
        copy.close()


async def is_idle(chat):
    return await chat.status() == "idle"


async def test_a_start_on_a_full_disk_says_so(own_server, bubblewrap):
    server = own_server()
    server.home.mkdir()
    await server.token()
    with pytest.raises(AssertionError, match=r"sika: .*disk is full"):
        start_on_small_disk(server, before="cat /dev/zero > .sika/filler;")
    assert "Traceback" not in server.log
