"""The home folder is on a real file system of a few megabytes, in a mount namespace of the server's own."""

import asyncio
import errno
import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
from support.chat import Chat, contents, new_thread
from support.deerflow_home import DeerFlowHome
from support.extensions import skill_text
from support.scripted_model import Reply, words
from support.server import SIKA, Server, clean_environment, eventually

pytestmark = [pytest.mark.slow, pytest.mark.sqlite_only]

FULL = "The server's disk is full"
LARGER_DISK = 32 << 20


def start_on_small_disk(server, before="", size=8 << 20):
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
            str(size),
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
        (home / "filler").write_bytes(bytes(LARGER_DISK + 1))


def leave_free(home, size):
    fill(home)
    os.truncate(filler := home / "filler", filler.stat().st_size - size)


def stored_files(home):
    folders = [*home.glob("users"), *home.glob("skills")]
    return {path for folder in folders for path in folder.rglob("*") if path.is_file()}


def zipped_skill(name, size):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("SKILL.md", skill_text(name))
        archive.writestr("data.bin", bytes(size))
    return [("files", ("skill.zip", data.getvalue()))]


@pytest.fixture
def unswept(own_server, bubblewrap):
    """A server, not yet started, on which no sweep comes to tidy up after a request."""
    server = own_server(runs={"sweep_seconds": 3600}, skills={"path": ".sika/skills"})
    (server.home / "skills").mkdir(parents=True)
    yield server
    assert "Traceback" not in server.log, server.log


async def with_report(client, home, model, size):
    """A chat that has presented a file of that size."""
    chat = await Chat.open(client)
    await chat.upload(("notes.txt", b"notes"))
    (outputs,) = home.glob(f"users/*/threads/{chat.id}/user-data/outputs")
    (outputs / "report.bin").write_bytes(bytes(size))
    await chat.call(model, "present_files", filepaths=["/mnt/user-data/outputs/report.bin"])
    return chat, outputs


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


async def test_a_start_on_a_full_disk_first_clears_what_a_killed_server_left(own_server, bubblewrap):
    server = own_server().start()
    chat = await Chat.open(await server.client())
    await chat.upload(("notes.txt", b"notes"))
    server.stop()
    uploads = server.user_data(chat.id) / "uploads"
    _, home = start_on_small_disk(server, before=f"cat /dev/zero > {uploads}/.sika-draft-0.held;")
    assert not [*home.glob("users/**/.sika-draft-*")]
    assert (await chat.upload(("more.txt", bytes(1 << 20)))).is_success


async def test_a_server_starts_on_a_full_disk_so_that_threads_can_be_deleted(own_server, bubblewrap):
    server = own_server().start()
    chat = await Chat.open(await server.client())
    await chat.upload(("large.bin", bytes(3 << 20)))
    server.stop()
    start_on_small_disk(server, before="cat /dev/zero > .sika/filler;")
    await chat.client.threads.delete(chat.id)
    assert await Chat.open(chat.client)


async def test_what_does_not_fit_is_refused_and_leaves_nothing(unswept, model):
    client, size = await unswept.start().client(), 3 << 20
    # It is large in the database alone. Neither the search index nor SQLite's log is to copy it later.
    wordy = Chat(client, await new_thread(client, metadata={"temporary": True}))
    said = [{"role": "user", "content": os.urandom(size // 3).hex()}]
    await client.threads.update_state(wordy.id, {"messages": said})
    unswept.stop()
    http, (_, home) = client.http.client, start_on_small_disk(unswept, size=LARGER_DISK)
    chat, _ = await with_report(client, home, model, size)
    share_id = (await http.post(f"/threads/{chat.id}/shares", json={})).json()["share_id"]
    # A copy of it takes more than the thread itself does.
    linked, outputs = await with_report(client, home, model, size // 6)
    for number in range(6):
        os.link(outputs / "report.bin", outputs / f"{number}.bin")
    two = [("files", ("small.txt", b"small")), ("files", ("large.bin", bytes(size)))]
    before = stored_files(home), await client.threads.count()

    for route, options in (
        (f"/threads/{chat.id}/copy", {}),
        (f"/threads/{linked.id}/copy", {}),
        (f"/threads/{wordy.id}/copy", {}),
        (f"/threads/{chat.id}/shares", {"json": {}}),
        (f"/shares/{share_id}/copy", {}),
        (f"/threads/{chat.id}/uploads", {"files": two}),
        (f"/threads/{chat.id}/uploads?draft=true", {"files": two}),
        ("/user-skills/upload", {"files": zipped_skill("own", size)}),
        ("/skills/upload", {"files": zipped_skill("everyones", size)}),
    ):
        leave_free(home, 2 << 20)
        refusal = await http.post(route, **options)
        assert (refusal.status_code, "disk_full" in refusal.text) == (503, True), (route, refusal.text)
        assert (stored_files(home), await client.threads.count()) == before, route
        assert shutil.disk_usage(home).free > 1 << 20, route

    (home / "filler").unlink()
    assert (
        await Chat(client, (await client.threads.copy(chat.id))["thread_id"]).contents()
        == await chat.contents()
    )


async def test_exports_and_deletions_work_on_a_full_disk(unswept, model):
    client = await unswept.client()
    http, (_, home) = client.http.client, start_on_small_disk(unswept, size=LARGER_DISK)
    chat, _ = await with_report(client, home, model, 3 << 20)
    bare = await Chat.open(client)
    await bare.say(model.script())
    share_id = (await http.post(f"/threads/{chat.id}/shares", json={})).json()["share_id"]
    project_id = (await http.post("/projects", json={"name": "P"})).json()["project_id"]
    await http.post(f"/projects/{project_id}/uploads", files=[("files", (name, b"a")) for name in "ab"])
    skill = (await http.post("/user-skills/upload", files=zipped_skill("own", 1))).json()

    fill(home)
    exported = zipfile.ZipFile(io.BytesIO((await http.get("/v1/auth/me/export")).content))
    assert len(exported.read(f"chats/{chat.id}/outputs/report.bin")) == 3 << 20
    for route in (
        f"/threads/{bare.id}",
        f"/threads/{chat.id}/uploads/notes.txt",
        f"/projects/{project_id}/uploads/a",
        f"/projects/{project_id}",
        f"/user-skills/{skill['skill_id']}",
        f"/shares/{share_id}",
        f"/threads/{chat.id}",
    ):
        fill(home)
        assert (answer := await http.delete(route)).is_success, (route, answer.text)
    assert (stored_files(home), await client.threads.count()) == (set(), 0)
    assert contents(await (await Chat.open(client)).say(model.script("Room.")))[-1] == "Room."


def test_an_import_that_does_not_fit_says_so_and_leaves_no_file(bubblewrap, tmp_path):
    theirs, home = DeerFlowHome(tmp_path / "checkout/backend/.deer-flow"), tmp_path / ".sika"
    chat = theirs.chat("default", "Large")
    chat.turn("Q", "A")
    for name in "abc":
        chat.file(f"outputs/{name}.txt", name * (3 << 20))
    theirs.close()
    home.mkdir()
    on_small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(8 << 20), "--tmpfs", home]
    then_list = ["sh", "-c", '"$@"; find .sika/users -type f >left', "sh"]
    command = [*on_small_disk, *then_list, *SIKA, "import", "deerflow", theirs.folder]
    done = subprocess.run(
        command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True, check=True
    )
    assert (done.stderr.splitlines()[-1], (tmp_path / "left").read_text()) == ("sika: The disk is full.", "")
