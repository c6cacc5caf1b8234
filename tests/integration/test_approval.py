"""Tools that wait for the user's word."""

import signal

import pytest
from langgraph_sdk.errors import UnprocessableEntityError
from support.chat import Chat, contents
from support.scripted_model import Reply

pytestmark = pytest.mark.both_backends

GATED = {"approval": {"tools": ["ad?", "write_file"]}}
APPROVE = {"type": "approve"}


def adding(*numbers):
    return Reply(calls=[("add", {"a": number, "b": 0}) for number in numbers])


def deciding(*decisions):
    return {"resume": {"decisions": list(decisions)}}


def edit(name="add", **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


async def test_approve_edit_and_reject(server, chat, model):
    server.configure(middleware=GATED)
    paused = await chat.say(
        model.script(Reply(calls=[*adding(1, 2, 3).calls, ("nap", {"seconds": 0})]), "Done.")
    )
    first = paused["__interrupt__"][0]["value"]
    assert (first["action_requests"][0]["name"], first["action_requests"][0]["args"]) == (
        "add",
        {"a": 1, "b": 0},
    )
    assert first["review_configs"] == [
        {"action_name": "add", "allowed_decisions": ["approve", "edit", "reject"]}
    ]
    assert contents(paused)[2:] == ["rested"]

    done = await chat.say(
        command=deciding(APPROVE, edit(a=20, b=2), {"type": "reject", "message": "Too big."})
    )
    approved, edited, rejected, *_ = contents(done)[2:]
    assert (approved, edited) == ("1", '[The user changed the arguments to {"a": 20, "b": 2}.]\n\n22')
    assert rejected == "The user rejected this call, so it was not made. They said: Too big."


async def test_calls_can_be_decided_one_at_a_time_or_by_id(server, chat, model):
    server.configure(middleware=GATED)
    await chat.say(model.script(adding(1, 2, 3), "Done."))
    left = (await chat.say(command=deciding(APPROVE)))["__interrupt__"]
    assert [found["value"]["action_requests"][0]["args"]["a"] for found in left] == [2, 3]
    assert (await chat.state())["interrupts"] == left
    await chat.say(command={"resume": {left[1]["id"]: {"decisions": [APPROVE]}}})
    assert contents(await chat.say(command=deciding(APPROVE)))[2:] == ["1", "2", "3", "Done."]


async def test_an_unclear_answer_changes_nothing(server, chat, model):
    server.configure(middleware=GATED)
    await chat.say(model.script(adding(1), "Done."))
    for command in (
        {"resume": "yes"},
        deciding(),
        deciding({"type": "maybe"}),
        deciding(APPROVE, APPROVE),
        deciding(edit("bash")),
    ):
        with pytest.raises(UnprocessableEntityError, match=r"command\.resume"):
            await chat.start(command=command)
    assert contents(await chat.say(command=deciding(APPROVE)))[2] == "1"


async def test_a_new_message_is_no_approval(server, chat, model):
    server.configure(middleware=GATED)
    await chat.say(model.script(Reply(calls=[("write_file", {"path": "a.txt", "content": "a"})])))
    await chat.say(model.script("Left alone."))
    assert "not found" in await chat.call(model, "read_file", path="a.txt")


@pytest.mark.slow
async def test_the_pause_survives_a_restart_and_a_config_that_no_longer_asks(own_server, model):
    server = own_server(middleware=GATED).start()
    chat = await Chat.open(await server.client())
    await chat.say(model.script(adding(1), adding(2), "Done."))
    server.configure(middleware={"approval": None, "summarization": False, "delegation": False})
    server.restart(signal.SIGKILL)
    assert await chat.status() == "interrupted"
    _, _, rejected, _, unasked, _ = contents(await chat.say(command=deciding({"type": "reject"})))
    assert (rejected.startswith("The user rejected"), unasked) == (True, "2")


@pytest.mark.parametrize(
    ("decision", "result"),
    [(APPROVE, "1"), (edit(a=20, b=2), "22"), ({"type": "reject", "message": "No."}, "They said: No.")],
)
async def test_a_decision_as_agent_chat_ui_sends_it(server, chat, model, decision, result):
    server.configure(middleware=GATED)
    await chat.say(model.script(adding(1), "Done."))
    sent = {"input": {}, "command": deciding(decision), "checkpoint": (await chat.state())["checkpoint"]}
    parts = [part async for part in chat.client.runs.stream(chat.id, "lead_agent", **sent)]
    assert parts[-1].data["status"] == "success"
    called, answer = (await chat.contents())[2:]
    assert (called.endswith(result), answer) == (True, "Done.")
