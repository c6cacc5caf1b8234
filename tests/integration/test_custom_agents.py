"""Custom agents, which are also assistants."""

import asyncio
import uuid

import pytest
from langgraph_sdk.errors import NotFoundError
from support.chat import Chat
from support.crons import tick
from support.extensions import skill_text
from support.knowledge import User
from support.scripted_model import Reply
from support.server import eventually
from support.team import group_of

pytestmark = pytest.mark.both_backends


@pytest.fixture
def name():
    return f"Analyst-{uuid.uuid4().hex[:8]}"


async def test_an_agent_has_its_own_prompt_model_tools_and_sampling(server, http, client, chat, model, name):
    server.configure(models=[model.entry(), model.entry("second")])
    fields = {"soul": "Speak like a pirate.", "model": "second", "tool_groups": ["file:read"]}
    made = await http.post(
        "/agents", json={"name": name, "model_settings": {"temperature": 0, "max_tokens": 99}, **fields}
    )
    assert (made.status_code, made.json() | fields) == (201, made.json())

    script = model.script(
        Reply(calls=[("write_file", {"path": "a", "content": ""}), ("add", {"a": 1, "b": 1})]), "Arr."
    )
    values = await client.runs.wait(chat.id, name.lower(), input=script.input)
    sent = script.requests[0]
    assert (sent["model"], sent["temperature"], sent["max_completion_tokens"]) == ("second", 0, 99)
    assert "Speak like a pirate." in script.system()
    assert "# Running code" not in script.system()
    reading = {"ls", "glob", "grep", "read_file", "search_knowledge"}
    assert set(script.tools()) == {*reading, "ask_clarification", "create_schedule", "remember", "task"}
    assert ["not available" in message["content"] for message in values["messages"][2:4]] == [True, True]

    await http.put(f"/agents/{name}", json={"tool_groups": None})
    await chat.say(
        script := model.script(), config={"configurable": {"agent_name": name, "model_name": "scripted"}}
    )
    assert (script.requests[0]["model"], "add" in script.tools(), "pirate" in script.system()) == (
        "scripted",
        True,
        True,
    )

    assistant = await client.assistants.get(made.json()["assistant_id"])
    assert (assistant["name"], assistant["version"], assistant["context"]["model_name"]) == (
        name,
        2,
        "second",
    )
    assert (await http.delete(f"/agents/{name}")).status_code == 204
    with pytest.raises(NotFoundError):
        await client.runs.create(chat.id, name, input=script.input)
    assert len(await chat.messages()) == 7


async def test_an_agent_is_private_until_an_admin_shares_it(server, http, model, name):
    token = await server.new_token()
    other, chat = await server.http(token), await Chat.open(await server.client(token))
    await http.post("/agents", json={"name": name, "soul": "For the team."})
    assert (await other.get(f"/agents/{name}")).status_code == 404
    assert (await other.post("/agents", json={"name": "mine", "shared": True})).status_code == 403

    await http.put(f"/agents/{name}", json={"shared": True})
    (seen,) = (await other.get("/agents")).json()["agents"]
    assert (seen["name"], seen["shared"], seen["editable"]) == (name, True, False)
    await chat.say(script := model.script(), context={"agent_name": name})
    assert "For the team." in script.system()
    assert (await other.put(f"/agents/{name}", json={"soul": "Mine now."})).status_code == 403
    assert (await other.delete(f"/agents/{name}")).status_code == 403
    await http.delete(f"/agents/{name}")


async def test_a_bad_agent_is_refused(http, name):
    assert (await http.get("/agents/check", params={"name": name})).json()["available"]
    for bad, field in [
        ({"name": "no spaces"}, "name"),
        ({"model": "gone"}, "model"),
        ({"model_settings": {"top_k": 1}}, "top_k"),
    ]:
        refused = await http.post("/agents", json={"name": name} | bad)
        assert (refused.status_code, field in refused.json()["detail"]) == (422, True)
    assert [
        (await http.post("/agents", json={"name": given})).status_code for given in (name, name.upper())
    ] == [201, 409]


async def test_changes_to_different_fields_at_the_same_time_are_both_kept(server):
    async with await server.http(await server.new_token()) as http:
        await http.post("/agents", json={"name": "busy"})
        changes = ({"soul": "Be brief."}, {"tool_groups": ["web"]}, {"skills": []})
        await asyncio.gather(*(http.put("/agents/busy", json=change) for change in changes))
        agent = (await http.get("/agents/busy")).json()
    assert all(change.items() <= agent.items() for change in changes)


async def test_an_unknown_skill_is_refused_but_one_that_was_deleted_since_can_stay(server, name):
    http, skill = await server.http(await server.new_token(admin=True)), name.lower()
    refused = await http.post("/agents", json={"name": name, "skills": [skill]})
    assert (refused.status_code, refused.json()["code"]) == (422, "unknown_skill")
    await http.put(f"/skills/custom/{skill}", json={"content": skill_text(skill)})
    assert (await http.post("/agents", json={"name": name, "skills": [skill]})).status_code == 201
    await http.delete(f"/skills/custom/{skill}")
    saved = [await http.put(f"/agents/{name}", json={"skills": [skill, *more]}) for more in ([], ["typo"])]
    assert [response.status_code for response in saved] == [200, 422]


async def agent_of(member, name, share_with=(), **fields):
    """Makes an agent, shares it, and gives its id."""
    assistant_id = (await member.http.post("/agents", json={"name": name, **fields})).json()["assistant_id"]
    emails = [each.email for each in share_with]
    assert (
        await member.http.put(f"/assistants/{assistant_id}/recipients", json={"emails": emails})
    ).is_success
    return assistant_id


async def run_as(member, agent, script):
    return await member.http.post("/runs/wait", json={"assistant_id": agent, "input": script.input})


async def test_a_shared_agent_is_used_but_not_changed_until_the_share_ends(server, model, name):
    ada, bob, eve = [await User.new(server) for _ in range(3)]
    await ada.http.post("/user-skills", json={"content": skill_text("unshared")})
    agent = await agent_of(ada, name, soul="An early draft.", skills=["unshared", "slides"])
    await ada.http.put(f"/agents/{name}", json={"soul": "For the team."})
    route, group = f"/assistants/{agent}", await group_of(server, bob)
    await ada.http.put(f"{route}/recipients", json={"group_ids": [group]})
    assert any("agent_shared" in line and agent in line for line in server.log.splitlines())

    (seen,) = [each for each in (await bob.http.get("/agents")).json()["agents"] if each["name"] == name]
    assert (seen["editable"], seen["shared_by"]) == (False, ada.email)
    assert (await eve.http.get(route)).status_code == 404
    await run_as(bob, name, script := model.script())
    assert [text in script.system() for text in ("For the team.", "- slides", "unshared")] == [
        True,
        True,
        False,
    ]
    assert [each["version"] for each in (await bob.http.post(f"{route}/versions")).json()] == [2]
    for method, path, body in [
        ("PATCH", route, {"name": "mine"}),
        ("POST", f"{route}/latest", {"version": 1}),
        ("DELETE", route, None),
        ("GET", f"{route}/recipients", None),
        ("PUT", f"{route}/recipients", {"emails": [eve.email]}),
    ]:
        assert (await bob.http.request(method, path, json=body)).json()["code"] == "assistant_not_yours"

    # Bob leaves the group while a run of his is at work, and his schedule has yet to fire.
    cron = await bob.client.crons.create(agent, schedule="0 0 1 1 *", input=model.script().input)
    chat = await Chat.open(bob.client)
    reply = Reply(["Let me ", "add."], calls=[("add", {"a": 1, "b": 1})], pause_after=1)
    script = model.script(reply, "Never.")
    run = await bob.client.runs.create(chat.id, agent, input=script.input)
    await eventually(lambda: script.requests)
    await (await server.http()).patch(f"/groups/{group}", json={"member_ids": []})
    reply.resume.set()
    assert (await run_as(bob, agent, model.script())).status_code == 404
    await tick(server, cron["cron_id"])

    async def reasons():
        ended, (ticked,) = await chat.run(run["run_id"]), await bob.client.crons.search()
        return ended["error"] and (ended["error"]["code"], ticked["last_error_code"])

    assert await eventually(reasons) == ("assistant_not_found", "assistant_not_found")
    assert len(script.requests) == 1


async def test_sharing_puts_no_agent_in_the_place_of_another(server, model, name):
    ada, bob, eve = [await User.new(server) for _ in range(3)]
    adas = await agent_of(ada, name, [bob], soul="Ada's.")
    await agent_of(eve, name, [bob])
    assert (await run_as(bob, name, model.script())).json()["code"] == "agent_name_ambiguous"
    await run_as(bob, adas, script := model.script())
    assert "Ada's." in script.system()
    await agent_of(bob, name, soul="Bob's.")
    await run_as(bob, name, script := model.script())
    assert "Bob's." in script.system()
    await eve.client.assistants.create("lead_agent", assistant_id=name)
    assert (
        await eve.http.put(f"/assistants/{name}/recipients", json={"emails": [bob.email]})
    ).status_code == 422


async def test_a_shared_agent_keeps_to_its_recipients_lists(server, model, name):
    server.configure(models=[model.entry(), model.entry("large")])
    ada, bob = await User.new(server), await User.new(server)
    agent = (await ada.call("POST", "/agents", {"name": name, "model": "large"}))["assistant_id"]
    group = await group_of(server, bob, allowed={"models": ["scripted"], "tools": ["nap"]})
    await ada.call("PUT", f"/assistants/{agent}/recipients", {"group_ids": [group]})
    assert (await run_as(bob, agent, model.script())).json()["code"] == "model_not_allowed"

    script = model.script(Reply(calls=[("add", {"a": 1, "b": 2})]), "Done.")
    done = await bob.client.runs.wait(None, agent, input=script.input, context={"model_name": "scripted"})
    assert done["messages"][-2]["content"] == "Error: this user may not use add."


async def test_a_group_allows_agents_by_an_admins_name_or_by_id(server, model, name):
    admin, bob, eve = [await User.new(server, admin=is_admin) for is_admin in (True, False, False)]
    official = await agent_of(admin, f"{name}-1", [bob])
    listed, alike = await agent_of(eve, "listed", [bob]), await agent_of(eve, f"{name}-2", [bob])
    own = await agent_of(bob, f"{name}-3")
    await bob.client.assistants.create("lead_agent", assistant_id=f"{name}-id")
    group = await group_of(server, bob, allowed={"agents": [f"{name}-*", f"{name}-id", listed]})

    found = (await bob.http.get("/agents")).json()
    assert {each["assistant_id"] for each in found["agents"]} == {official, listed}
    assert await bob.client.assistants.count() == 2
    assert (await bob.http.get("/agent-access")).json() == {"built_in_allowed": False, "can_share": True}
    for agent in (official, listed):
        assert (await run_as(bob, agent, model.script())).is_success
    refusals = [await bob.http.post("/assistants", json={"graph_id": "lead_agent", "name": f"{name}-4"})]
    for agent in ("lead_agent", alike, own, f"{name}-id"):
        refusals += [await run_as(bob, agent, model.script()), await bob.http.get(f"/assistants/{agent}")]
    assert {(each.status_code, each.json()["code"]) for each in refusals} == {(403, "agent_not_allowed")}
    assert (await bob.http.delete(f"/agents/{name}-id")).status_code == 204

    await admin.http.patch(f"/groups/{group}", json={"allowed": {"agents": ["lead_agent"]}})
    answers = [await run_as(bob, agent, model.script()) for agent in ("lead_agent", own, official)]
    assert [answer.status_code for answer in answers] == [200, 200, 403]
