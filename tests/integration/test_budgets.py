"""Budgets for users and groups, the cap on a run, the quota on the disk, and the bound on metadata."""

import asyncio
import os
import uuid

import pytest
from langgraph_sdk.errors import RateLimitError
from support.chat import Chat
from support.extensions import skill_text, zipped
from support.knowledge import User
from support.scripted_model import Reply, text_of
from support.server import eventually
from support.team import group_of
from support.web import handing_over

pytestmark = pytest.mark.both_backends

# At these prices, the 7 + 3 tokens of a scripted call cost a dollar.
PRICING = {"input_per_million": 100_000, "output_per_million": 100_000}
ENDLESS = [Reply(calls=[("add", {"a": number, "b": 1})]) for number in range(30)]
KIB = 1024


@pytest.fixture
async def add_budget(server, http, model):
    server.configure(models=[model.entry(pricing=PRICING), model.entry("unlisted")])

    async def add(**fields):
        return (await http.post("/budgets", json=fields)).raise_for_status().json()["budget_id"]

    yield add
    server.sql("DELETE FROM budgets")


async def chat_of(server, user):
    return await Chat.open(await server.client(user.token))


async def standing(chat, *fields):
    found = (await chat.client.http.get("/v1/auth/me/budgets"))["budgets"]
    return [tuple(budget[field] for field in fields or ("spent", "state")) for budget in found]


async def test_a_budget_in_money_warns_and_then_stops(server, http, model, add_budget):
    user = await server.new_user()
    chat, terms = await chat_of(server, user), {"user_id": user.id, "unit": "USD", "warn_at": 0.5}
    assert await standing(chat) == []
    budget_id = await add_budget(**terms, amount=4)
    await chat.say(model.script())
    await chat.say(model.script(), context={"model_name": "unlisted"})
    assert await standing(chat) == [(1, "ok")]
    assert (await http.get("/budgets")).json()["currencies"] == {"scripted": "USD", "unlisted": None}
    await chat.say(model.script())
    assert await standing(chat) == [(2, "warning")]

    with pytest.raises(Exception, match=r"OverBudgetError.*your budget of 4 USD a month"):
        await chat.say(model.script(Reply(calls=[("task", {"prompt": model.script(*ENDLESS).text})])))
    assert await standing(chat) == [(4, "spent")]
    with pytest.raises(RateLimitError, match=r"starts again on \d{4}-\d\d-01"):
        await chat.start(model.script())
    assert (await chat.client.http.client.post(f"/threads/{chat.id}/suggestions")).json()[
        "code"
    ] == "over_budget"

    await http.put(f"/budgets/{budget_id}", json=terms | {"amount": 5})
    await chat.say(model.script())
    assert await standing(chat) == [(5, "spent")]
    server.sql(f"UPDATE daily_usage SET day = '2024-01-31' WHERE owner_id = '{user.id}'")
    assert await standing(chat) == [(0, "ok")]
    await http.delete(f"/budgets/{budget_id}")
    assert await standing(chat) == []


async def test_a_group_shares_a_budget_which_keeps_what_leavers_spent(server, http, model, add_budget):
    *members, outsider = [await server.new_user() for _ in range(4)]
    group_id = await group_of(server, *members)
    await add_budget(group_id=group_id, is_shared=True, unit="USD", amount=6, period="day")
    await (await chat_of(server, outsider)).say(model.script())
    await (await chat_of(server, members[0])).say(model.script())
    await http.delete(f"/v1/auth/users/{members.pop(0).id}")
    await http.patch(f"/groups/{group_id}", json={"member_ids": [user.id for user in (*members, outsider)]})
    chats = [await chat_of(server, user) for user in members * 3]
    assert await standing(chats[0]) == [(1, "ok")]

    ended = await asyncio.gather(
        *(chat.say(model.script(*ENDLESS)) for chat in chats), return_exceptions=True
    )
    assert all("the shared budget of 6 USD a day" in str(error) for error in ended)
    assert 1 < (await http.get("/budgets")).json()["budgets"][0]["spent"] <= 6


async def test_the_nearest_budget_holds_and_so_does_every_shared_one(server, http, model, add_budget):
    own, grouped, other = users = [await server.new_user() for _ in range(3)]
    await add_budget(unit="tokens", amount=0)
    await add_budget(unit="tokens", amount=10**12, is_shared=True)
    for amount in (300, 200):
        await add_budget(group_id=await group_of(server, own, grouped), unit="tokens", amount=amount)
    await add_budget(user_id=own.id, unit="tokens", amount=100)
    server.configure(limits={"daily_tokens": 5000})
    chats = [await chat_of(server, user) for user in users]
    assert [{amount for (amount,) in await standing(chat, "amount")} for chat in chats] == [
        {5000, 10**12, amount} for amount in (100, 300, 0)
    ]
    await chats[0].say(model.script())
    assert (300, 0) in await standing(chats[1], "amount", "spent")
    with pytest.raises(RateLimitError):
        await (await chat_of(server, other)).start(model.script())


async def test_a_budget_that_is_set_during_a_run_stops_it(server, model, add_budget):
    user = await server.new_user()
    script = model.script(Reply(calls=[("nap", {"seconds": 1})], text="Wait.", pause_after=0), "Never.")
    chat = await chat_of(server, user)
    run_id = await chat.start(script)
    await eventually(lambda: script.requests)
    await add_budget(user_id=user.id, unit="tokens", amount=10)
    script.replies[0].resume.set()
    await chat.follow(run_id)
    assert ((await chat.run(run_id))["error"]["name"], len(script.requests)) == ("OverBudgetError", 1)


async def test_a_bad_budget_is_refused_and_changes_nothing(server, http, add_budget):
    user = await server.new_user()
    good = {"user_id": user.id, "unit": "tokens", "amount": 5}
    await add_budget(**good)
    daily = await add_budget(**good, period="day")
    before = (await http.get("/budgets")).json()
    for change, status, cause in (
        ({}, 409, "already have"),
        ({"amount": -1}, 422, "amount"),
        ({"amount": 1.5}, 422, "whole number"),
        ({"amount": 10**10, "unit": "USD"}, 422, "the limit is"),
        ({"unit": "dollars"}, 422, "unit"),
        ({"warn_at": 80}, 422, "warn_at"),
        ({"is_shared": True}, 422, "is_shared"),
        ({"group_id": "any"}, 422, "not both"),
        ({"user_id": "nobody"}, 404, "User"),
        ({"user_id": None, "group_id": "default"}, 404, "Group"),
    ):
        for method, path in (("POST", "/budgets"), ("PUT", f"/budgets/{daily}")):
            response = await http.request(method, path, json=good | change)
            assert (response.status_code, cause in response.json()["detail"]) == (status, True), change
    assert (await http.get("/budgets")).json() == before


async def test_token_budget_warns_the_model_and_ends_the_run_with_an_answer(server, chat, model):
    server.configure(token_budget={"enabled": True, "max_tokens": 40, "warn_threshold": 0.7})
    values = await chat.say(script := model.script(*ENDLESS))
    assert ["75% of its tokens" in text_of(r["messages"][-1]) for r in script.requests] == [False] * 3 + [
        True
    ]
    assert values["messages"][-1]["response_metadata"]["finish_reason"] == "token_capped"

    # The next run starts afresh, and its sub-agent draws on the same count.
    server.configure(token_budget={"enabled": True, "max_output_tokens": 9})
    part = model.script(*ENDLESS)
    await chat.say(lead := model.script(Reply(calls=[("task", {"prompt": part.text})]), "Never."))
    assert (len(lead.requests), len(part.requests)) == (1, 2)


async def test_the_quota_holds_for_uploads_copies_and_tools(server, model):
    server.configure(limits={"disk_bytes": 1024 * KIB})
    user, content = await server.new_user(), os.urandom(600 * KIB)
    chat, http = await chat_of(server, user), await server.http(user.token)
    together = await asyncio.gather(*(chat.upload((f"{number}.bin", content)) for number in range(3)))
    assert sorted(response.status_code for response in together) == [200, 413, 413]

    project_id = (await http.post("/projects", json={"name": "Full"})).json()["project_id"]
    for path in (f"/threads/{uuid.uuid4()}/uploads", f"/projects/{project_id}/uploads"):
        assert (await http.post(path, files={"files": ("a.bin", content)})).json()["code"] == "disk_quota"
    assert (await http.post(f"/threads/{chat.id}/copy")).json()["code"] == "disk_quota"
    assert await chat.client.threads.count() == 1
    assert "limits.disk_bytes" in await chat.call(
        model, "write_file", path="big.txt", content="a" * 600 * KIB
    )
    assert not (server.user_data(chat.id) / "workspace" / "big.txt").exists()
    assert 600 * KIB <= (await http.get("/v1/auth/me/usage/disk")).json()["used_bytes"] < 1024 * KIB

    assert (await (await chat_of(server, await server.new_user())).upload(("a.bin", content))).is_success
    await chat.client.threads.delete(chat.id)
    assert (await (await chat_of(server, user)).upload(("a.bin", content))).is_success


async def test_the_quota_holds_for_links_their_copies_and_skills(server, model):
    server.configure(limits={"disk_bytes": 1400 * KIB})
    owner, reader = await User.new(server), await User.new(server)
    chat, content = await Chat.open(owner.client), os.urandom(400 * KIB)
    writing, presenting = handing_over({"big.bin": ""})
    await chat.say(model.script(writing, "Written."))
    (server.user_data(chat.id) / "outputs" / "big.bin").write_bytes(content)
    await chat.say(model.script(presenting, "Here."))

    async def statuses(user, path, count):
        together = await asyncio.gather(*(user.http.post(path) for _ in range(count)))
        assert {each.json()["code"] for each in together if each.is_error} <= {"disk_quota"}
        return sorted(each.status_code for each in together)

    assert await statuses(owner, f"/threads/{chat.id}/shares", 3) == [200, 200, 413]
    kept, revoked = (link["share_id"] for link in (await owner.call("GET", "/shares"))["shares"])
    await owner.call("DELETE", f"/shares/{revoked}")
    assert [path.name for path in server.user_data(chat.id).parent.glob("shares/*")] == [kept]
    # A copy of the chat needs no room for the files of its link.
    assert await statuses(owner, f"/threads/{chat.id}/copy", 2) == [200, 413]
    assert await statuses(reader, f"/shares/{kept}/copy", 4) == [200, 200, 200, 413]
    assert await reader.client.threads.count() == 3

    archive = zipped({"SKILL.md": skill_text("big"), "data.bin": content})
    refused = await reader.http.post("/user-skills/upload", files={"files": ("big.skill", archive)})
    assert (refused.status_code, refused.json()["code"]) == (413, "disk_quota")
    made = await reader.call("POST", "/user-skills", {"content": skill_text("small")})
    for method, path, name in (("POST", "", "long"), ("PUT", f"/{made['skill_id']}", "small")):
        long = {"content": skill_text(name, body="a" * 200 * KIB)}
        assert (await reader.http.request(method, f"/user-skills{path}", json=long)).status_code == 413
    assert [skill["digest"] for skill in (await reader.call("GET", "/user-skills"))["skills"]] == [
        made["digest"]
    ]


async def test_metadata_is_bounded_also_when_it_is_merged(server, model):
    http, large = await server.http(await server.new_token()), {"a": "x" * 65 * KIB}
    cron = {"schedule": "0 0 1 1 *", "input": model.script().input}

    async def assert_refused(method, path, **body):
        response = await http.request(method, path, json=body)
        assert (response.status_code, response.json()["code"]) == (422, "metadata_too_large"), path

    for create, change, body in (
        ("/assistants", "/assistants/{assistant_id}", {"graph_id": "lead_agent"}),
        ("/runs/crons", "/runs/crons/{cron_id}", cron),
        ("/threads", "/threads/{thread_id}", {}),
    ):
        await assert_refused("POST", create, **body, metadata=large)
        path = change.format_map(made := (await http.post(create, json=body)).json())
        assert (await http.patch(path, json={"metadata": {"a": "x" * 40 * KIB}})).is_success
        await assert_refused("PATCH", path, metadata={"b": "x" * 40 * KIB})
        assert "b" not in (await http.patch(path, json={"metadata": {"a": ""}})).json()["metadata"]
    await assert_refused("POST", f"{path}/runs", input=cron["input"], metadata=large)
    await assert_refused("POST", f"{path}/runs", input=cron["input"], config={"metadata": large})
    await assert_refused("POST", "/threads/search", metadata=large)
    assert (await http.get(f"{path}/runs")).json() == []

    # A thread from before the bound still runs and can be renamed, and can only shrink.
    old = f'{{"a": "{large["a"]}"}}'
    server.sql(f"UPDATE threads SET metadata = '{old}' WHERE thread_id = '{made['thread_id']}'")
    assert (await http.post(f"{path}/runs/wait", json={"input": cron["input"]})).is_success
    assert (await http.patch(path, json={"title": "Old"})).is_success
    await assert_refused("PATCH", path, metadata={"b": 1})
