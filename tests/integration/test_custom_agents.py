"""Custom agents, which are also assistants."""

import asyncio
import uuid

import pytest
from langgraph_sdk.errors import NotFoundError
from support.chat import Chat
from support.extensions import skill_text
from support.scripted_model import Reply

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
