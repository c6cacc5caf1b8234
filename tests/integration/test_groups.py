"""Groups decide what their members may use, at once and on every path."""

import asyncio

import httpx
import pytest
from support.chat import AGENT, Chat, contents, sse
from support.crons import tick
from support.scripted_model import Reply
from support.server import eventually
from support.team import group_of

pytestmark = pytest.mark.both_backends

ADDING = Reply(calls=[("add", {"a": 1, "b": 2})])


@pytest.fixture
def second_model(server):
    first = server.config["models"][0]
    server.configure(models=(models := [first, first | {"name": "small", "model": "small"}]))
    return {"models": models}


async def member_of(server, *allowed):
    """Puts a new user in a new group for each set of lists. Gives the user, a chat, and the groups' paths."""
    user = await server.new_user()
    paths = [f"/groups/{await group_of(server, user, allowed=lists)}" for lists in allowed]
    return user, await Chat.open(await server.client(user.token)), *paths


async def models_of(chat):
    return [model["name"] for model in (await chat.client.http.get("/models"))["models"]]


async def test_a_member_gets_only_the_listed_models(server, http, model, second_model):
    _, chat, group, _ = await member_of(server, {"models": ["sm*"]}, {})
    assert await models_of(chat) == ["small"]
    await chat.say(script := model.script("Hi."))
    assert script.requests[0]["model"] == "small"

    own, large = chat.client.http.client, {"model_name": "scripted"}
    agent = await chat.client.assistants.create(AGENT, config={"configurable": large})
    run = {"input": script.input}
    for path, body in (
        (f"/threads/{chat.id}/runs", run | {"context": large}),
        ("/runs/wait", run | {"assistant_id": agent["assistant_id"]}),
        ("/runs/crons", run | {"schedule": "@daily", "config": {"configurable": large}}),
        (f"/threads/{chat.id}/suggestions", large),
    ):
        refused = await own.post(path, json=body)
        assert (path, refused.status_code, refused.json()["code"]) == (path, 403, "model_not_allowed")
    assert (await own.get("/models/scripted")).status_code == 404

    await http.patch(group, json={"allowed": {"models": []}})
    with pytest.raises(httpx.HTTPStatusError, match="may not use the model"):
        await chat.say(script)
    await http.delete(group)
    assert await models_of(chat) == ["scripted", "small"]


async def test_lists_add_up_and_the_default_holds_where_no_group_has_a_say(own_server, base_config):
    first = base_config["models"][0]
    server = own_server(models=[first | {"name": name} for name in "abc"]).start()
    http = await server.http()
    await http.patch("/groups/default", json={"allowed": {"models": ["c"]}})
    for lists, expected in (
        ([], "c"),
        ([{"tools": []}], "c"),
        ([{"models": ["a"]}, {"models": ["b"]}, {}], "ab"),
    ):
        assert await models_of((await member_of(server, *lists))[1]) == [*expected]
    assert len((await http.get("/models")).json()["models"]) == 3

    taken = (await http.get("/groups")).json()[0]["name"].upper()
    for body, status in (
        ({"name": taken}, 409),
        ({"name": " "}, 422),
        ({"name": "a", "member_ids": ["x"]}, 404),
    ):
        assert (await http.post("/groups", json=body)).status_code == status
    assert len((await http.get("/groups")).json()) == 4


async def test_a_tool_that_is_not_listed_is_neither_offered_nor_run_also_by_a_sub_agent(server, http, model):
    _, chat, _ = await member_of(server, {"tools": ["task", "nap"]})
    inner = model.script(ADDING, "Refused.")
    script = model.script(ADDING, Reply(calls=[("task", {"prompt": inner.text})]), "Done.")
    await chat.say(script)
    assert {*script.tools()} - {"ask_clarification", "present_files"} == {"task", "nap"}
    assert "add" in (await http.get("/groups/tools")).json()
    for each in (script, inner):
        assert each.requests[1]["messages"][-1]["content"].startswith("Error: this user may not use add.")


async def test_a_right_that_is_taken_away_holds_for_a_run_in_progress_and_a_schedule(
    server, http, model, second_model
):
    _, chat, group = await member_of(server, {})
    large = {"model_name": "scripted"}
    cron = await chat.client.crons.create(
        AGENT, schedule="0 0 1 1 *", input=model.script().input, context=large
    )
    script = model.script(reply := Reply(calls=ADDING.calls, pause_after=0), "Never.")
    run_id = await chat.start(script, context=large)
    await eventually(lambda: script.requests)
    await http.patch(group, json={"allowed": {"models": ["small"], "tools": []}})
    reply.resume.set()
    assert (await chat.follow(run_id))[-2].data["code"] == "model_not_allowed"
    assert (await chat.contents())[-1] == "Error: this user may not use add."

    await tick(server, path := f"/runs/crons/{cron['cron_id']}")
    assert (await chat.client.http.get(path))["last_error_code"] == "model_not_allowed"


async def test_an_open_stream_ends_when_its_token_is_revoked(server, http):
    server.configure(server={"heartbeat_seconds": 0.2})
    user, chat = await member_of(server)
    async with chat.client.http.client.stream("GET", f"/threads/{chat.id}/stream") as response:
        await http.patch(f"/v1/auth/users/{user.id}", json={"revoke_tokens": True})
        with pytest.raises(httpx.RemoteProtocolError):
            await asyncio.wait_for(anext(sse(response)), 30)


async def test_deerflows_roles_hold_on_top(server, http, model, second_model):
    roles = {"admin": {}, "user": {"models": {"allow": ["small"]}, "tools": {"allow": "*", "deny": ["add"]}}}
    provider = {"use": "deerflow.authz.rbac:RbacAuthorizationProvider", "config": {"roles": roles}}
    server.configure(**second_model, authorization={"enabled": True, "provider": provider})
    _, chat, _ = await member_of(server, {"models": ["*"]})
    done = await chat.say(script := model.script(ADDING, "Done."))
    assert (await models_of(chat), "add" in script.tools(), "nap" in script.tools()) == (
        ["small"],
        False,
        True,
    )
    assert "may not use add" in contents(done)[-2]
    assert len((await http.get("/models")).json()["models"]) == 2

    roles["admin"]["routes"] = {"deny": ["threads:delete"]}
    del roles["user"]
    server.configure(**second_model, authorization={"enabled": True, "provider": provider})
    assert await models_of(chat) == []
    assert "NOT ENFORCED for the policies for `routes`" in server.log
