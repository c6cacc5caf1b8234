"""`sika migrate`, from SQLite to PostgreSQL."""

import random
import signal

import pytest
from support.chat import Chat, contents, new_thread, trail
from support.scripted_model import Reply
from support.server import PROJECT, eventually, run_cli
from support.services import cluster_config

pytestmark = pytest.mark.sqlite_only


@pytest.mark.slow
async def test_threads_files_logins_and_unfinished_runs_come_along(own_server, model, postgres, redis):
    arguments = ["--graphs", str(PROJECT / "langgraph.json")]
    server = own_server(environment={"MODEL_URL": model.url}, arguments=arguments).start()
    user, browser = await server.new_user(), server.browser()
    await browser.log_in(user.email)
    client = await server.client(user.token)
    long, paused, cut = [await Chat.open(client) for _ in range(3)]
    await long.upload(("kept.txt", b"Kept."))
    await long.say(model.script(Reply(calls=[("add", {"a": 1, "b": 2})]), "Before\0the prune."))
    await client.threads.prune([long.id], strategy="keep_latest")  # which leaves a snapshot
    # SQLite keeps a large value apart from the checkpoints that do not change it.
    todos = [{"content": random.Random(0).randbytes(1000).hex(), "status": "pending"}]
    await client.threads.update_state(long.id, {"todos": todos})
    await long.say(model.script("After it."), metadata={"odd": "a\0b"})
    await paused.say(model.script(Reply(calls=[("ask", {"question": "Sure?"})]), "Good."))
    typed, nested = await new_thread(client), await new_thread(client)
    await client.runs.wait(typed, "typed", input={"point": {"x": 1}, "label": "a\0b"})
    await client.runs.wait(nested, "nesting", input={"result": []})
    await client.store.put_item(["pets"], "cat", {"text": "cat"})
    await client.crons.create("steps", schedule="0 0 1 1 *", input=trail())
    reply = Reply(calls=[("add", {"a": 1, "b": 1})], pause_after=0)
    run_id = await cut.start(script := model.script(reply, "Finished."))
    await eventually(lambda: script.requests)

    async def everything():
        ids = [long.id, paused.id, typed, nested]
        return [
            await client.threads.search(ids=ids),
            [await client.threads.get_history(each, limit=100) for each in ids],
            [await client.runs.list(each) for each in ids],
            await client.http.get(f"/threads/{long.id}/messages"),
            (
                await client.http.client.get(f"/threads/{long.id}/artifacts/mnt/user-data/uploads/kept.txt")
            ).text,
            await client.store.search_items([], query="cat"),
            await client.crons.search(select=["cron_id", "next_run_date"]),
            await browser.me(),
        ]

    before = await everything()
    server.backend = cluster_config(postgres, redis)
    server.backend["database"]["postgres_schema"] = "not there yet"
    server.configure()
    assert "Another Sika server is using" in run_cli(server.folder, "migrate").stderr
    server.stop(signal.SIGKILL)
    result = run_cli(server.folder, "migrate")
    assert "Copied 1 users, 5 threads and 6 runs" in result.stdout, result.stderr
    assert "already has users" in run_cli(server.folder, "migrate").stderr
    for name in ("sika.db", "checkpoints.db"):
        (server.home / name).unlink()
    reply.resume.set()
    server.start()

    assert await everything() == before
    assert (await server.browser().log_in(user.email)).is_success
    assert contents(await cut.join(run_id))[-2:] == ["2", "Finished."]
    assert contents(await paused.say(command={"resume": "yes"}))[-2:] == ["answer: yes", "Good."]
    assert await client.runs.wait(typed, "typed", input={}) == {"point": {"x": 3}, "label": "a\0b"}
    assert await client.runs.wait(nested, "nesting", command={"resume": "a"}) == {
        "result": ["inside", "answer: a"]
    }
