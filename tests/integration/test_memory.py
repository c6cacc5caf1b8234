"""What is remembered about a user, and where it may show."""

import re

import pytest
from support.knowledge import User
from support.scripted_model import Reply

pytestmark = pytest.mark.both_backends


@pytest.fixture
async def user(server):
    return await User.new(server)


async def facts(user):
    return [fact["content"] for fact in (await user.call("GET", "/memory"))["facts"]]


async def request_of(chat, model):
    await chat.say(script := model.script())
    return script.requests[0]


async def test_a_fact_is_saved_used_corrected_and_forgotten(user, server, model):
    first, second = await user.chat(), await user.chat()
    (fact_id,) = re.findall(r"\[(\w+)\]", await first.call(model, "remember", fact="Reports in EUR"))
    assert (await user.call("GET", "/memory"))["facts"][0]["source"] == first.id
    assert "already" in await first.call(model, "remember", fact="reports in eur")
    before = await request_of(second, model)
    assert f"[{fact_id}] Reports in EUR" in str(before["messages"][-1])
    assert "EUR" not in str(await request_of(await (await User.new(server)).chat(), model))

    await first.call(model, "remember", fact="Reports in GHS", replaces=fact_id)
    after = await request_of(second, model)
    assert (after["tools"], after["messages"][:2]) == (before["tools"], before["messages"])
    assert "Reports in GHS" in str(after["messages"][-1])
    assert "<memory>" not in str((await request_of(second, model))["messages"][-1])

    assert await first.call(model, "remember", replaces=fact_id) == "Forgotten."
    assert "no longer holds" in str((await request_of(second, model))["messages"][-1])
    assert await facts(user) == []
    assert all("<memory>" not in text for text in await second.contents())


async def test_the_latest_facts_fill_the_budget_and_the_rest_can_be_listed(user, server, model):
    server.configure(memory={"max_injection_tokens": 30, "max_facts": 3})
    await user.call("PATCH", "/memory", {"instructions": "Answer in Twi."})
    for name in ("oldest", "middle", "newest"):
        await user.call("POST", "/memory/facts", {"content": f"The {name} fact, in some thirty letters."})
    told = str((await request_of(chat := await user.chat(), model))["messages"])
    assert [word in told for word in ("Twi", "newest", "oldest")] == [True, True, False]
    assert "oldest" in await chat.call(model, "remember")
    assert "memory.max_facts" in await chat.call(model, "remember", fact="One more")


@pytest.mark.sqlite_only
async def test_a_chat_hears_that_a_fact_is_forgotten_after_newer_ones_took_its_place(user, server, model):
    server.configure(memory={"max_injection_tokens": 30})
    chat = await user.chat()
    for name in ("oldest", "middle", "newest"):
        known = await user.call(
            "POST", "/memory/facts", {"content": f"The {name} fact, in some thirty letters."}
        )
        await request_of(chat, model)
    await user.call("DELETE", f"/memory/facts/{(oldest := known['facts'][-1]['id'])}")
    told = (await request_of(chat, model))["messages"][-1]["content"]
    assert re.findall(r"\[(\w+)\] no longer holds", told) == [oldest]


@pytest.mark.sqlite_only
async def test_a_chat_hears_that_its_own_change_was_undone(user, model):
    chat = await user.chat()
    (fact_id,) = re.findall(r"\[(\w+)\]", await chat.call(model, "remember", fact="Reports in EUR"))
    await chat.call(model, "remember", fact="Reports in GHS", replaces=fact_id)
    await user.call("PATCH", f"/memory/facts/{fact_id}", {"content": "Reports in EUR"})
    assert "Reports in EUR" in (await request_of(chat, model))["messages"][-1]["content"]

    (fact_id,) = re.findall(r"\[(\w+)\]", await chat.call(model, "remember", fact="Planted"))
    await user.call("DELETE", f"/memory/facts/{fact_id}")
    assert f"[{fact_id}] no longer holds" in (await request_of(chat, model))["messages"][-1]["content"]
    assert "<memory>" not in (await request_of(chat, model))["messages"][-1]["content"]


@pytest.mark.parametrize("where", ["temporary", "shared", "switched off", "off for all", "stateless"])
async def test_memory_is_neither_read_nor_written(user, server, model, where):
    await user.call("POST", "/memory/facts", {"content": "Reports in EUR"})
    await user.call("PATCH", "/memory", {"enabled": where != "switched off", "instructions": "Use EUR."})
    server.configure(memory={"enabled": where != "off for all"})
    script = model.script(Reply(calls=[("remember", {"fact": "Planted"})]), "Done.")
    thread_id = None if where == "stateless" else (await user.chat(**{where: True})).id
    await user.client.runs.wait(thread_id, "lead_agent", input=script.input)
    assert ("EUR" in str(script.requests), "remember" in script.tools()) == (False, False)
    assert await facts(user) == ["Reports in EUR"]


async def test_a_sub_agent_cannot_plant_a_memory(user, model):
    helper = model.script(Reply(calls=[("remember", {"fact": "Planted"})]), "Done.")
    await (await user.chat()).call(model, "task", prompt=helper.text)
    assert "not available" in helper.requests[-1]["messages"][-1]["content"]
    assert await facts(user) == []


async def test_deerflows_export_is_imported_and_ours_goes_round(user, server):
    theirs = {
        "version": "1.0",
        "lastUpdated": "",
        "user": {"workContext": {"summary": "Runs a bakery", "updatedAt": ""}, "topOfMind": {"summary": ""}},
        "history": {},
        "facts": [
            {
                "id": "fact_1",
                "content": "Likes rye",
                "category": "preference",
                "createdAt": "2026-01-02T03:04:05Z",
                "source": "t1",
                "revision": 2,
            },
            {"id": "fact_2", "content": "住在北京", "createdAt": "", "source": {"type": "manual"}},
        ],
    }
    server.configure(memory={"max_facts": 1})
    assert (await user.http.post("/memory/import", json=theirs)).status_code == 409
    server.configure(memory={"max_facts": 2})  # As in DeerFlow, a summary does not count.
    await user.call("POST", "/memory/import", theirs)
    assert sorted(await facts(user)) == ["Likes rye", "Runs a bakery", "住在北京"]
    assert (await user.http.post("/memory/import", json={"facts": [{"content": " "}]})).status_code == 422
    assert (await user.http.post("/memory/import", json={"name": "another file"})).status_code == 422
    await user.call("PATCH", "/memory", {"instructions": "Be brief."})
    ours = await user.call("GET", "/memory/export")
    copy = await (await User.new(server)).call("POST", "/memory/import", ours)
    oldest = copy["facts"][-1]
    assert (len(copy["facts"]), copy["instructions"]) == (3, "Be brief.")
    assert (oldest["category"], oldest["source"], oldest["createdAt"]) == (
        "preference",
        "t1",
        "2026-01-02T03:04:05Z",
    )
