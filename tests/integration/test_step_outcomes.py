"""A step's result says what became of it: done, failed, rejected, changed or stopped."""

import pytest
from support.chat import contents
from support.scripted_model import Reply, words
from support.server import eventually

pytestmark = pytest.mark.both_backends

GATED = {"approval": {"tools": ["nap"]}}


def decided(interrupt, **decision):
    return {"resume": {interrupt["id"]: {"decisions": [decision]}}}


def results(messages):
    return [message for message in messages if message["type"] == "tool"]


async def stop_once_begun(chat, log, script=None, **options):
    run_id = await chat.start(script, **options)
    await eventually(log.exists)
    await chat.cancel(run_id)


async def test_a_call_that_is_stopped_is_not_asked_about_again_and_the_next_one_still_waits(
    server, chat, model, tmp_path
):
    server.configure(middleware=GATED)
    script = model.script(Reply(calls=[("nap", {"seconds": 0}), ("nap", {"seconds": 0.001})]), "Done.")
    first, second = (await chat.say(script))["__interrupt__"]
    args = {"seconds": 60, "log": str(log := tmp_path / "log")}
    edited = decided(first, type="edit", edited_action={"name": "nap", "args": args})
    await stop_once_begun(chat, log, command=edited)
    assert ((await chat.state())["interrupts"], await chat.status()) == ([second], "interrupted")

    done = await chat.say(command=decided(second, type="reject"))
    assert [result["response_metadata"] for result in results(done["messages"])] == [
        {"outcome": "stopped", "edited_args": args},
        {"outcome": "rejected"},
    ]
    assert "may have been partly carried out" in script.requests[-1]["messages"][-2]["content"]
    assert (contents(done)[-1], log.read_text().count("ran")) == ("Done.", 1)


@pytest.mark.parametrize("goes_on_by", ["message", "no input"])
async def test_a_call_that_is_stopped_is_not_made_again(chat, model, tmp_path, goes_on_by):
    napping = ("nap", {"seconds": 60, "log": str(log := tmp_path / "log")})
    run_id = await chat.start(model.script(Reply(calls=[("add", {"a": 1, "b": 2}), napping]), "Done."))
    await eventually(log.exists)

    async def has_added():
        return "3" in await chat.contents()

    await eventually(has_added)
    await chat.cancel(run_id)
    assert await chat.status() == "idle"
    done = await chat.say(model.script("Done.") if goes_on_by == "message" else None)
    assert [result["response_metadata"] for result in results(done["messages"])] == [
        {},
        {"outcome": "stopped"},
    ]
    assert (contents(done)[-1], log.read_text().count("ran")) == ("Done.", 1)


async def test_code_that_fails_is_marked(bubblewrap, server, chat, model):
    server.configure(tools=None)
    calls = [("bash", {"command": f"exit {status}"}) for status in (1, 0)]
    calls += [("python", {"code": code}) for code in ("1 / 0", "1")]
    done = await chat.say(model.script(*(Reply(calls=[call]) for call in calls), "Done."))
    outcomes = [result["response_metadata"].get("outcome") for result in results(done["messages"])]
    assert outcomes == ["failed", None, "failed", None]


@pytest.mark.parametrize("ending", ["fails", "is stopped"])
async def test_a_sub_agent_keeps_its_steps_when_it(chat, model, tmp_path, ending):
    napping = Reply(calls=[("nap", {"seconds": 60, "log": str(log := tmp_path / "log")})])
    adding = Reply(calls=[("add", {"a": 1, "b": 2}), ("read_file", {"path": "missing.txt"})])
    inner = model.script(adding, Reply(status=401) if ending == "fails" else napping)
    script = model.script(Reply(calls=[("task", {"prompt": inner.text})]), "Done.")
    await (chat.say(script) if ending == "fails" else stop_once_begun(chat, log, script))
    (result,) = results(await chat.messages())
    added, read, *rest = result["artifact"]["steps"]
    assert added == {"name": "add", "args": {"a": "1", "b": "2"}, "result": "3", "outcome": "done"}
    assert (read["outcome"], "missing.txt" in read["result"], result["status"]) == ("failed", True, "error")
    assert [(step["name"], step.get("outcome")) for step in rest] == [("nap", None)] * (ending != "fails")


async def test_a_stop_keeps_reasoning_that_has_no_text_yet(chat, model):
    reply = Reply(words(3), deltas=[{"reasoning_content": "Let me think."}], pause_after=0)
    run_id = await chat.start(model.script(reply))
    async for part in chat.client.runs.join_stream(chat.id, run_id, stream_mode="messages-tuple"):
        if "Let me think." in str(part.data):
            await chat.cancel(run_id)
    assert (await chat.messages())[-1]["additional_kwargs"] == {"reasoning_content": "Let me think."}
    assert contents(await chat.say(model.script("On.")))[-1] == "On."
