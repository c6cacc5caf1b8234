"""A run on another user's thread: its files are the thread's, and all else follows who started it."""

import asyncio
import json
import uuid

import httpx
import pytest
from langgraph_sdk.client import LangGraphClient
from support.chat import Chat
from support.scripted_model import Reply, words
from support.server import PROJECT, eventually

pytestmark = pytest.mark.both_backends


class Team:
    """Two guests, who share Ada's thread, and the server's admin."""

    async def open(self, server):
        self.server, self.name, self.admin = server, uuid.uuid4().hex, await server.http()
        self.ada = await Chat.open(self.guest(f"ada-{self.name}"))
        self.bob = Chat(self.guest(f"bob-{self.name}"), self.ada.id)
        await self.bob.state()
        users = (await self.admin.get("/v1/auth/users")).json()["users"]
        ids = {user["email"]: user["id"] for user in users}
        self.ada_id, self.bob_id = (ids[f"{who}-{self.name} (guest)"] for who in ("ada", "bob"))
        return self

    def guest(self, name):
        headers = {"Authorization": f"Team {name} {self.name}"}
        http = httpx.AsyncClient(base_url=f"{self.server.url}/api", headers=headers, timeout=60, verify=False)
        return LangGraphClient(http)

    async def spenders(self):
        rows = (await self.admin.get("/v1/auth/usage")).json()["usage"]
        return {row["user_id"] for row in rows} & {self.ada_id, self.bob_id}


@pytest.fixture
async def team(shared, backend, base_config):
    server = shared("team", backend, base_config, arguments=["--graphs", str(PROJECT / "guarded.json")])
    return await Team().open(server)


def held(model):
    """A reply that stays unfinished until the test lets it go on."""
    return model.script(reply := Reply(words(3), pause_after=1)), reply.resume


async def test_the_graph_sees_the_actor_who_also_pays_and_the_files_are_the_threads(team, model):
    await team.ada.upload(("note.txt", b"From Ada."))
    assert json.loads(await team.bob.call(model, "whoami"))["user_id"] == team.bob_id
    assert "From Ada." in await team.bob.call(model, "read_file", path="/mnt/user-data/uploads/note.txt")
    runs = await team.ada.client.runs.list(team.ada.id)
    assert {(run["owner_id"], run["actor_id"]) for run in runs} == {(team.ada_id, team.bob_id)}
    assert await team.spenders() == {team.bob_id}


@pytest.mark.parametrize(("method", "body"), [("PATCH", {"disabled": True}), ("DELETE", None)])
async def test_a_run_and_a_schedule_end_with_the_account_that_started_them(team, model, method, body):
    script, resume = held(model)
    run_id = await team.bob.start(script)
    await team.bob.follow(run_id, until="w0")
    await team.bob.client.crons.create_for_thread(
        team.ada.id,
        "lead_agent",
        schedule="* * * * * *",
        input=model.script().input,
        multitask_strategy="reject",
    )
    assert (await team.admin.request(method, f"/v1/auth/users/{team.bob_id}", json=body)).is_success
    await team.ada.join(run_id)
    resume.set()
    assert (await team.ada.run(run_id))["status"] == "interrupted"

    async def schedule_is_idle():
        return all("disabled" in (cron["last_error"] or "") for cron in await team.ada.client.crons.search())

    await eventually(schedule_is_idle)
    assert (await team.ada.say(model.script("Still mine.")))["messages"][-1]["content"] == "Still mine."
    assert len(await team.ada.client.runs.list(team.ada.id)) == 2


async def test_disabling_the_owner_leaves_a_team_mates_run_alone(team, model):
    script, resume = held(model)
    run_id = await team.bob.start(script)
    await team.admin.patch(f"/v1/auth/users/{team.ada_id}", json={"disabled": True})
    resume.set()
    await team.bob.join(run_id)
    assert (await team.bob.run(run_id))["status"] == "success"


async def test_a_reader_cannot_cancel_a_run_by_hanging_up(team, model):
    script, resume = held(model)
    run_id = await team.ada.start(script)
    await Chat(team.guest("reader"), team.ada.id).follow(run_id, until="w0", cancel_on_disconnect=True)
    await asyncio.sleep(0.3)  # Time for a cancel that must not come.
    assert (await team.ada.run(run_id))["stop_reason"] is None
    await team.bob.follow(run_id, until="w0", cancel_on_disconnect=True)
    await team.ada.join(run_id)
    resume.set()
    assert (await team.ada.run(run_id))["status"] == "interrupted"


async def test_each_gives_their_own_feedback(team, model):
    run_id = await team.ada.start(model.script())
    path = f"/threads/{team.ada.id}/runs/{run_id}/feedback"
    for chat, rating in ((team.ada, 1), (team.bob, -1)):
        await chat.client.http.client.post(path, json={"rating": rating})
    given = (await team.ada.client.http.client.get(path)).json()
    assert {each["user_id"]: each["rating"] for each in given} == {team.ada_id: 1, team.bob_id: -1}


async def test_an_upload_makes_a_missing_thread_as_the_handler_wants_it(team):
    chat = Chat(team.ada.client, str(uuid.uuid4()))
    assert (await chat.upload(("a.txt", b"a"))).is_success
    assert (await team.bob.client.threads.get(chat.id))["metadata"] == {"team": team.name}


async def test_a_schedule_is_its_makers_and_outlasts_whoever_edited_it(team, model):
    yearly = {"schedule": "0 0 1 1 *", "input": model.script().input}
    bobs = await team.bob.client.crons.create_for_thread(team.ada.id, "lead_agent", **yearly)
    adas = await team.ada.client.crons.create("lead_agent", **yearly)
    assert (bobs["user_id"], adas["user_id"]) == (team.bob_id, team.ada_id)
    await team.bob.client.crons.update(adas["cron_id"], timezone="Europe/Berlin")
    await team.admin.delete(f"/v1/auth/users/{team.bob_id}")
    assert [cron["cron_id"] for cron in await team.ada.client.crons.search()] == [adas["cron_id"]]
