"""`sika backup` and `sika restore`."""

import asyncio
import os

import pytest
from support.backups import Told, make_home
from support.chat import Chat, contents
from support.scripted_model import Reply
from support.server import Server, eventually, run_cli

from sika.backup.packing import back_up

pytestmark = pytest.mark.sqlite_only


@pytest.mark.slow
async def test_a_busy_server_comes_back_with_its_threads_files_and_logins(own_server, base_config, model):
    server = own_server().start()
    user, browser, calls = await server.new_user(), server.browser(), server.folder / "calls"
    await browser.log_in(user.email)
    client = await server.client(user.token)
    done, paused, in_flight, *busy = [await Chat.open(client) for _ in range(6)]
    await done.say(model.script("Kept."))
    await done.upload(("报告.bin", content := os.urandom(100_000)))
    await paused.say(model.script(Reply(calls=[("ask", {"question": "Which?"})]), "Done."))
    # Its tool runs after the backup, on the original server.
    late_call = Reply("Now.", calls=[("nap", {"seconds": 0, "log": str(calls)})], pause_after=0)
    run_id = await in_flight.start(script := model.script(late_call, "Done."))
    queued_id = await in_flight.start(queued := model.script(), multitask_strategy="enqueue")
    await eventually(lambda: script.requests)

    async def talk(chat):
        while not backing_up.done():
            await chat.say(model.script("Turn."))

    for chat in busy:
        await chat.say(model.script("Turn."))
    backing_up = asyncio.create_task(asyncio.to_thread(run_cli, server.folder, "backup", "b.tar.gz"))
    backup, *_ = await asyncio.gather(backing_up, *map(talk, busy))
    assert (backup.returncode, backup.stdout) == (0, ""), backup.stderr
    assert all(
        told in backup.stderr for told in ("Copying sika.db", "(100%)", "outside the home", "Threads: 6")
    )
    assert (server.folder / "b.tar.gz").stat().st_mode & 0o777 == 0o600
    late_call.resume.set()
    await in_flight.join(queued_id)

    (folder := server.folder / "elsewhere").mkdir()
    assert "as interrupted" in run_cli(folder, "restore", "../b.tar.gz").stderr
    copy = Server(folder, base_config).start()
    try:
        (browser_there := copy.browser()).cookies = browser.cookies
        assert (await browser_there.me())["email"] == user.email
        assert (await copy.browser().log_in(user.email)).is_success
        there = await copy.client(user.token)
        assert await Chat(there, done.id).state() == await done.state()
        file = await there.http.client.get(f"/threads/{done.id}/artifacts/mnt/user-data/uploads/报告.bin")
        assert file.content == content
        assert contents(await Chat(there, paused.id).say(command={"resume": "A"}))[-2:] == [
            "answer: A",
            "Done.",
        ]

        stopped = Chat(there, in_flight.id)
        assert contents(await stopped.join(queued_id)) == [script.text, queued.text]
        assert (await stopped.run(run_id))["status"] == "interrupted"
        assert calls.read_text() == "ran\n"
        for original in busy:
            chat, runs = Chat(there, original.id), await there.runs.list(original.id, limit=1000)
            said = contents(await chat.join(runs[0]["run_id"]))
            assert said == (await original.contents())[: len(said)]
            assert len([text for text in said if text != "Turn."]) == len(runs)
            assert contents(await chat.say(model.script("Again.")))[-1] == "Again."
    finally:
        copy.close()


def test_postgres_is_refused_with_the_reason(tmp_path):
    back_up(make_home(tmp_path / "home"), archive := tmp_path / "backup.tar.gz", Told())
    (tmp_path / "config.yaml").write_text("database: {backend: postgres, postgres_url: never used}")
    for arguments in (("backup", "new.tar.gz", "--home", "home"), ("restore", archive.name)):
        result = run_cli(tmp_path, *arguments)
        assert (result.returncode, "pg_dump" in result.stderr) == (1, True), result.stderr
