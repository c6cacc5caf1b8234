"""Durable jobs."""

import asyncio
import signal
from contextlib import nullcontext

import pytest
from support.chat import Chat
from support.scripted_model import Reply, in_turn
from support.server import eventually

from sika.config.settings import DatabaseSettings
from sika.runtime.jobs import JobKind, JobRunner
from sika.storage import jobs
from sika.storage.database import Database
from sika.storage.records import Job

pytestmark = pytest.mark.both_backends


@pytest.mark.slow
async def test_a_title_is_written_after_a_kill_and_after_a_failure(own_server, model):
    cut_off, asked = Reply(["Never ", "finished"], pause_after=1), []
    replies = in_turn(cut_off, Reply(status=503), "A better title")
    model.by_model["durable"] = lambda body: (asked.append(body), replies(body))[1]
    models = [model.entry(), model.entry("durable")]
    server = own_server(models=models, middleware={"title": {"model_name": "durable"}}).start()
    chat = await Chat.open(await server.client())
    await chat.say(model.script())
    await eventually(lambda: asked)
    server.restart(signal.SIGKILL)
    cut_off.resume.set()

    async def has_title():
        return (await chat.client.threads.get(chat.id))["title"] == "A better title"

    await eventually(has_title)
    await eventually(lambda: not server.sql("SELECT 1 FROM jobs"))
    (run,) = await chat.client.runs.list(chat.id)
    assert (len(asked), run["middleware_tokens"]) == (3, 10)


async def test_users_take_turns(tmp_path, backend, backend_config):
    settings = DatabaseSettings(**(backend_config(backend) or {}).get("database", {}))
    async with Database.open(tmp_path, settings) as database:
        for number, user in enumerate(["ada"] * 5 + ["bob"] * 2):
            await database.write(jobs.add, Job(f"{user} {number}", "index", user, None, None, {}))
        due = await database.read(jobs.due, ["index"], ["ada 0"], 5)
    assert [job.job_id for job in due] == ["ada 1", "bob 5", "ada 2", "bob 6", "ada 3"]


async def test_one_users_stuck_jobs_leave_room_for_others(tmp_path):
    done = []

    async def handle(job):
        await (asyncio.Event().wait() if job.user_id == "ada" else asyncio.sleep(0))
        done.append(job.job_id)

    async with Database.open(tmp_path, DatabaseSettings()) as database:
        runner = JobRunner(database, {"hook": JobKind(handle, lambda: 1)})
        async with runner.holding(lambda _: nullcontext()):
            await database.write(
                lambda db: [jobs.add(db, Job(str(n), "hook", "ada", None, None, {})) for n in range(300)]
            )
            await runner.start_due()
            await database.write(jobs.add, Job("bob's", "hook", "bob", None, None, {}))
            await runner.start_due()
            assert await eventually(lambda: done) == ["bob's"]
