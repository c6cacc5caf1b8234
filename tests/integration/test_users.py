"""What admins do with users, and the limits on each user."""

import asyncio

import pytest
from langgraph_sdk.errors import RateLimitError
from support.chat import AGENT, Chat
from support.scripted_model import Reply, words
from support.server import PASSWORD, eventually

USERS = "/v1/auth/users"


def endless(model):
    return model.script(Reply(words(3), pause_after=1))


async def test_the_last_admin_stays(own_server):
    server = own_server().start()
    first = await server.new_user(admin=True)
    http = await server.http(first.token)
    for change in ({"system_role": "user"}, {"disabled": True}):
        assert "last admin" in (await http.patch(f"{USERS}/{first.id}", json=change)).json()["detail"]
    assert (await http.delete(f"{USERS}/{first.id}")).status_code == 409

    second = (await http.post(USERS, json={"email": "Second@example.com", "password": PASSWORD})).json()
    await http.patch(f"{USERS}/{second['id']}", json={"system_role": "admin"})
    assert [user["system_role"] for user in (await http.get(USERS)).json()["users"]] == ["admin", "admin"]
    both = await asyncio.gather(
        *(http.patch(f"{USERS}/{id_}", json={"disabled": True}) for id_ in (second["id"], first.id))
    )
    assert sum(response.is_success for response in both) == 1


async def test_disabling_stops_logins_tokens_and_runs(server, http, model):
    user, browser = await server.new_user(), server.browser()
    await browser.log_in(user.email)
    chat = await Chat.open(await server.client(user.token))
    running, queued = endless(model), model.script()
    streaming = asyncio.create_task(chat.stream(running))
    await eventually(lambda: running.requests)
    await chat.start(queued, multitask_strategy="enqueue")

    await http.patch(f"{USERS}/{user.id}", json={"disabled": True})
    assert (await streaming)[-1].data["status"] == "interrupted"
    for response in (await browser.log_in(user.email), await (await server.http(user.token)).get("/models")):
        assert (response.status_code, response.json()["detail"]["code"]) == (401, "account_disabled")

    await http.patch(f"{USERS}/{user.id}", json={"disabled": False})
    assert (await browser.get("/models")).status_code == 401
    assert [run["status"] for run in await chat.client.runs.list(chat.id)] == ["interrupted"] * 2
    assert queued.requests == []


async def test_deleting_a_user_removes_all_that_they_own(server, http, model):
    user = await server.new_user()
    chat = await Chat.open(await server.client(user.token))
    await chat.upload(("notes.txt", b"Mine."))
    await chat.client.runs.wait(None, AGENT, input=model.script().input)
    await chat.follow(await chat.start(endless(model)), until="w0")
    folder = server.user_data(chat.id)

    assert (await http.delete(f"{USERS}/{user.id}")).status_code == 204
    assert not folder.exists()
    assert user.id not in (await http.get(USERS)).text
    assert (await http.post("/threads", json={"thread_id": chat.id})).json()["values"] == {}
    assert (await http.get(f"/threads/{chat.id}/state")).json()["values"] == {}


async def test_limits_on_runs_and_streams_are_per_user(server, client, model):
    server.configure(limits={"active_runs": 1, "queued_runs": 1, "open_streams": 1})
    limited = await server.client(await server.new_token())
    chat, script = await Chat.open(limited), endless(model)
    streaming = asyncio.create_task(chat.stream(script))
    await eventually(lambda: script.requests)

    with pytest.raises(RateLimitError, match=r"limits\.active_runs"):
        await limited.runs.create("new", AGENT, input=script.input, if_not_exists="create")
    with pytest.raises(RateLimitError, match=r"limits\.open_streams"):
        await chat.stream(model.script(), multitask_strategy="enqueue")
    queued = await chat.start(model.script(), multitask_strategy="enqueue")
    with pytest.raises(RateLimitError, match=r"limits\.queued_runs"):
        await chat.start(model.script(), multitask_strategy="enqueue")
    assert len(await limited.threads.search()) == 1
    await (await Chat.open(await server.client(await server.new_token()))).say(model.script())

    script.replies[0].resume.set()
    await streaming
    assert (await chat.join(queued))["messages"][-1]["content"] == "Hello."


@pytest.mark.slow
async def test_one_token_holds_500_chats_at_once(server, model):
    client, script = await server.client(await server.new_token()), endless(model)
    async with asyncio.TaskGroup() as group:
        chats = [group.create_task(client.runs.wait(None, AGENT, input=script.input)) for _ in range(500)]
        await eventually(lambda: len(script.requests) == 500, patience=100)
        script.replies[0].resume.set()
    assert {chat.result()["messages"][-1]["content"] for chat in chats} == {"w0 w1 w2 "}


async def test_the_daily_budget_stops_a_run_and_outlives_its_thread(server, http, model):
    server.configure(limits={"daily_tokens": 25})
    user = await server.new_user()
    chat = await Chat.open(client := await server.client(user.token))
    await chat.say(model.script())
    with pytest.raises(Exception, match=r"BudgetSpentError.*limits\.daily_tokens"):
        await chat.say(model.script(*(Reply(calls=[("add", {"a": n, "b": 1})]) for n in range(5)), "Done."))
    await client.threads.delete(chat.id)
    with pytest.raises(RateLimitError, match="00:00 UTC"):
        await (await Chat.open(client)).start(model.script())

    (own,) = (await (await server.http(user.token)).get("/v1/auth/me/usage")).json()["usage"]
    assert (own["email"], own["calls"], own["input_tokens"], own["output_tokens"]) == (user.email, 3, 21, 9)
    everyones = (await http.get("/v1/auth/usage", params={"days": 1})).json()["usage"]
    assert own | {"unlisted_tokens": None} in everyones
