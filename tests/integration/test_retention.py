"""Retention. A thread is made old by changing its row."""

import pytest
from support.chat import AGENT, Chat, contents, new_thread, trail
from support.scripted_model import Reply
from support.server import eventually

pytestmark = pytest.mark.both_backends


def make_old(host, *thread_ids):
    listed = ", ".join(f"'{thread_id}'" for thread_id in thread_ids)
    host.sql(f"UPDATE threads SET updated_at = '2001-01-01 00:00:00.000000' WHERE thread_id IN ({listed})")


async def test_old_threads_go_unless_something_still_needs_them(host, sdk, model):
    old, fresh, scheduled, awaited, with_ttl, given_a_file = chats = [await Chat.open(sdk) for _ in range(6)]
    await old.say(model.script())
    await old.upload(("a.txt", b"a"))
    folder = host.user_data(old.id)
    cron = await sdk.crons.create_for_thread(scheduled.id, AGENT, schedule="0 0 1 1 *")
    run_id = await awaited.start(model.script(), after_seconds=600)
    await sdk.threads.update(with_ttl.id, metadata={}, ttl=600)
    make_old(host, *(chat.id for chat in chats if chat is not fresh))
    await given_a_file.upload(("b.txt", b"b"))
    assert await sdk.threads.count() == 6

    host.configure(retention={"thread_days": 30})
    await eventually(lambda: not folder.exists())
    assert {thread["thread_id"] for thread in await sdk.threads.search()} == {chat.id for chat in chats[1:]}
    assert host.sql(f"SELECT 1 FROM checkpoints WHERE thread_id = '{old.id}'", "checkpoints.db") == []
    await awaited.cancel(run_id)
    await sdk.crons.delete(cron["cron_id"])


async def test_a_new_link_keeps_an_old_thread_and_an_old_one_goes_with_it(host, sdk, model):
    chats, http = [await Chat.open(sdk) for _ in range(2)], sdk.http.client
    for chat in chats:
        await chat.say(model.script())
    old, new = [(await http.post(f"/threads/{chat.id}/shares")).json()["share_id"] for chat in chats]
    host.sql(f"UPDATE shares SET created_at = '2001-01-01 00:00:00.000000' WHERE share_id = '{old}'")
    make_old(host, *(chat.id for chat in chats))

    host.configure(retention={"thread_days": 30})
    await eventually(lambda: not host.sql(f"SELECT 1 FROM shares WHERE share_id = '{old}'"))
    assert [(await http.get(f"/shares/{each}")).status_code for each in (old, new)] == [404, 200]


async def test_old_history_goes_and_every_thread_goes_on_from_the_same_state(host, sdk, model):
    paused, fresh, mixed = [await Chat.open(sdk) for _ in range(3)]
    for chat in (paused, fresh, mixed):
        await chat.say(model.script("One."))
    await paused.say(model.script(Reply(calls=[("ask", {"question": "Which?"})]), "Done."))
    await sdk.runs.wait(mixed.id, "steps", input=trail())
    await sdk.runs.wait(nested := await new_thread(sdk), "nesting", input={"result": []})
    before = await paused.state()
    make_old(host, paused.id, mixed.id, nested)

    async def lengths(*thread_ids):
        return [len(await sdk.threads.get_history(thread_id)) for thread_id in thread_ids]

    async def are_pruned():
        return await lengths(paused.id, mixed.id, nested) == [1, 1, 1]

    host.configure(retention={"checkpoint_days": 30})
    await eventually(are_pruned)
    assert await lengths(fresh.id) > [1]
    assert contents(await mixed.say(model.script("Two.")))[1::2] == ["One.", "Two."]
    after = await paused.state()
    assert [after[key] == before[key] for key in ("values", "next", "interrupts")] == [True] * 3
    assert (await sdk.threads.get(paused.id))["updated_at"].startswith("2001")
    assert contents(await paused.say(command={"resume": "A"})) == [
        *contents(before["values"]),
        "answer: A",
        "Done.",
    ]
    assert await sdk.runs.wait(nested, "nesting", command={"resume": "B"}) == {
        "result": ["inside", "answer: B"]
    }


async def test_a_ttl_of_null_keeps_a_thread_for_good(sdk):
    path, http = f"/threads/{await new_thread(sdk, ttl=600)}", sdk.http.client
    for ttl, status, is_left in (
        ({}, 422, True),
        ({"ttl": None}, 200, False),
        ({"ttl": 5, "strategy": None}, 200, True),
    ):
        assert (await http.patch(path, json={"ttl": ttl})).status_code == status
        assert bool((await http.get(path, params={"include": "ttl"})).json()["ttl"]) == is_left
