"""Crons and webhooks: what happens with no request behind it."""

import asyncio
import signal
from datetime import datetime

import pytest
from aiohttp import web
from langgraph_sdk.errors import UnprocessableEntityError
from support.chat import Chat, new_thread, trail
from support.scripted_model import Reply
from support.server import eventually

pytestmark = pytest.mark.both_backends

EVERY_SECOND = "* * * * * *"


@pytest.fixture
async def receiver():
    """Its address, and what it was sent. It refuses the first delivery."""
    received = []

    async def receive(request):
        received.append(await request.json())
        return web.Response(status=503 if len(received) == 1 else 204)

    app = web.Application()
    app.router.add_post("/hook", receive)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}/hook", received
    await runner.cleanup()


async def runs_of(client, thread_id, at_least):
    async def enough():
        runs = await client.runs.list(thread_id, limit=100)
        return runs if len(runs) >= at_least else None

    return await eventually(enough)


async def test_a_webhook_is_retried_and_carries_the_result(sdk, receiver):
    url, received = receiver
    run = await sdk.runs.create(None, "steps", input=trail(), webhook=url)
    await eventually(lambda: len(received) == 2)
    assert (received[1]["run_id"], received[1]["status"]) == (run["run_id"], "success")
    assert received[1]["values"] == trail("first", "second")


async def test_a_webhook_to_a_private_address_is_refused(server, client, model, receiver):
    url, received = receiver
    for address, cause in ((url, "private"), ("file:///etc/hostname", "http://")):
        with pytest.raises(UnprocessableEntityError, match=cause):
            await client.runs.create(None, "lead_agent", input=model.script().input, webhook=address)
    by_name = url.replace("127.0.0.1", "localhost")
    run = await client.runs.create(None, "lead_agent", input=model.script().input, webhook=by_name)
    await eventually(lambda: f"The webhook of run {run['run_id']} was given up" in server.log)
    assert received == []


@pytest.mark.slow
async def test_a_cron_fires_once_for_each_tick_also_across_a_kill(own_server, model):
    server = own_server().start()
    client = await server.client()
    thread_id = await new_thread(client)
    await client.crons.create_for_thread(
        thread_id, "lead_agent", schedule=EVERY_SECOND, input=model.script().input
    )
    before = await runs_of(client, thread_id, 2)
    server.stop(signal.SIGKILL)
    await asyncio.sleep(2)  # Ticks pass while it is down.
    await asyncio.to_thread(server.start)
    runs = await runs_of(client, thread_id, len(before) + 2)
    ticks = [datetime.fromisoformat(run["created_at"]).replace(microsecond=0) for run in runs]
    assert len(set(ticks)) == len(ticks) < (ticks[0] - ticks[-1]).seconds + 1


async def test_a_disabled_users_cron_starts_nothing(host):
    user, admin = await host.new_user(), await host.http()
    client = await host.client(user.token)
    cron = await client.crons.create(
        "steps", schedule=EVERY_SECOND, input=trail(), on_run_completed="keep", enabled=True
    )
    await eventually(client.threads.count)
    (await admin.patch(f"/v1/auth/users/{user.id}", json={"disabled": True})).raise_for_status()
    await asyncio.sleep(1.6)  # Ticks pass, and must start nothing.
    enabled = await admin.patch(f"/v1/auth/users/{user.id}", json={"disabled": False})
    await client.crons.delete(cron["cron_id"])
    assert enabled.is_success
    assert await client.threads.count() <= 2


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"schedule": "every day"}, "schedule"),
        ({"schedule": "0 0 30 2 *"}, "schedule"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"interrupt_before": ["third"]}, "no node 'third'"),
    ],
)
async def test_a_cron_that_could_never_run_is_refused(sdk, fields, cause):
    with pytest.raises(UnprocessableEntityError, match=cause):
        await sdk.crons.create("steps", **{"schedule": "0 9 * * *", "input": trail(), **fields})


async def test_a_preview_and_a_save_agree_on_what_a_schedule_is(server):
    http, hello = await server.http(await server.new_token()), {"messages": ["Hello."]}

    async def answers(schedule):
        preview = await http.post("/runs/crons/preview", json={"schedule": schedule})
        saved = await http.post("/runs/crons", json={"schedule": schedule, "input": hello})
        return preview.json(), saved.json()

    previewed, saved = (datetime.fromisoformat(each["next_run_date"]) for each in await answers("@yearly"))
    assert (previewed, saved.month, saved.day) == (saved, 1, 1)
    for never in ("@reboot", "0 0 30 2 *"):
        assert [each["code"] for each in await answers(never)] == ["invalid_schedule"] * 2


async def test_a_deleted_agents_crons_are_paused_until_they_get_another(server):
    admin, user = [await server.http(await server.new_token(admin=is_admin)) for is_admin in (True, False)]
    await admin.post("/agents", json={"name": "for-all", "shared": True})
    fields = {"assistant_id": "for-all", "schedule": "@yearly", "input": {"messages": ["Hello."]}}
    path = f"/runs/crons/{(await user.post('/runs/crons', json=fields)).json()['cron_id']}"
    listed = [(await http.get("/agents")).json()["agents"][0] for http in (admin, user)]
    assert [agent["schedule_count"] for agent in listed] == [1, None]

    await admin.delete("/agents/for-all")
    paused = {"enabled": False, "next_run_date": None, "last_error_code": "assistant_deleted"}
    assert paused.items() <= (await user.get(path)).json().items()
    assert (await user.patch(path, json={"enabled": True})).json()["code"] == "assistant_not_found"
    mended = (await user.patch(path, json={"enabled": True, "assistant_id": "lead_agent"})).json()
    assert (mended["last_error"], mended["next_run_date"][4:10]) == (None, "-01-01")


async def test_a_cron_outlasts_the_maker_of_its_shared_agent_and_is_paused_with_the_agent(server):
    maker, user = await server.new_user(admin=True), await server.http(await server.new_token())
    await (await server.http(maker.token)).post("/agents", json={"name": "leaving", "shared": True})
    fields = {"assistant_id": "leaving", "schedule": EVERY_SECOND, "input": {"messages": ["Hello."]}}
    path = f"/runs/crons/{(await user.post('/runs/crons', json=fields)).json()['cron_id']}"
    (await (await server.http()).delete(f"/v1/auth/users/{maker.id}")).raise_for_status()
    assert (await user.get("/agents/leaving")).is_success
    assert (await user.get(path)).json()["enabled"]
    (await (await server.http()).delete("/agents/leaving")).raise_for_status()

    async def paused():
        return not (cron := (await user.get(path)).json())["enabled"] and cron

    assert (await eventually(paused))["last_error_code"] == "assistant_deleted"


def proposing(model, **arguments):
    call = ("create_schedule", {"prompt": "The news", "cron": "@yearly"} | arguments)
    return model.script(Reply(calls=[call]), "Finished.")


def deciding(**decision):
    return {"resume": {"decisions": [decision]}}


async def test_the_agent_makes_the_schedule_that_the_user_saw_and_confirmed(server, model):
    client = await server.client((user := await server.new_user()).token)
    agent = (await (await server.http(user.token)).post("/agents", json={"name": "poet"})).json()
    chat = await Chat.open(client)
    paused = await client.runs.wait(
        chat.id, "poet", input=proposing(model).input, context={"timezone": "Asia/Tokyo"}
    )
    shown = paused["__interrupt__"][0]["value"]["schedule"]
    assert (shown["cron"], shown["agent_name"], shown["next_run_date"][4:16]) == (
        "0 0 1 1 *",
        "poet",
        "-12-31T15:00",
    )
    assert await client.crons.search() == []
    await chat.say(command=deciding(type="approve"), context={"timezone": "Europe/Berlin"})
    (cron,) = await client.crons.search()
    expected = {"user_id": user.id, "assistant_id": agent["assistant_id"], "timezone": "Asia/Tokyo"}
    assert (expected | {"on_run_completed": "keep"}).items() <= cron.items()
    assert cron["payload"]["input"]["messages"] == [{"role": "user", "content": "The news"}]

    for edit, result in (
        ({"cron": 7}, "cron: Input should be a valid string"),
        ({"deliver_to": "anothers"}, "deliver_to: expected the id of one of your connections"),
        ({"cron": "0 8 2 1 *"}, "scheduled for `0 8 2 1 *` in Asia/Tokyo"),
    ):
        await chat.say(script := proposing(model))
        await chat.say(command=deciding(type="edit", edited_action={"name": "create_schedule", "args": edit}))
        assert result in script.requests[-1]["messages"][-1]["content"]
    for arguments, cause in (
        ({"cron": EVERY_SECOND}, "five fields"),
        ({"cron": "0 0 30 2 *"}, "schedule:"),
        ({"cron": "CRON_TZ=Mars/Olympus @daily"}, "timezone:"),
        ({"prompt": " "}, "blank"),
    ):
        assert cause in await chat.call(
            model, "create_schedule", **{"prompt": "A", "cron": "@daily"} | arguments
        )
    assert await client.crons.count() == 2


async def test_neither_a_subagent_nor_a_scheduled_run_can_make_a_schedule(server, model):
    client = await server.client(await server.new_token())
    delegated, scheduled = (proposing(model, cron="CRON_TZ=UTC @yearly") for _ in range(2))
    await (await Chat.open(client)).call(model, "task", prompt=delegated.text)
    cron = await client.crons.create("lead_agent", schedule=EVERY_SECOND, input=scheduled.input)
    await eventually(lambda: any(request["messages"][-1]["role"] == "tool" for request in scheduled.requests))
    await client.crons.delete(cron["cron_id"])
    for script in (delegated, scheduled):
        assert "create_schedule" not in script.tools()
        assert "create_schedule is not available in this run" in str(script.requests)
    assert await client.crons.search() == []

    server.configure(middleware={"scheduling": False})
    await (await Chat.open(client)).say(script := model.script())
    assert "create_schedule" not in script.tools()
