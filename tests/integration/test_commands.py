"""`command`: resuming, updating and redirecting."""

import pytest
from langgraph_sdk.errors import ConflictError, UnprocessableEntityError
from support.chat import AGENT, contents
from support.scripted_model import Reply
from support.server import eventually


def asking(*questions, **more):
    return Reply(calls=[("ask", {"question": question, **more}) for question in questions])


async def test_a_client_may_resume_the_moment_it_sees_the_question(chat, client, model):
    script = model.script(Reply(calls=[("ask", {"question": "Now?"}), ("nap", {"seconds": 0.3})]), "Good.")
    async for part in client.runs.stream(
        chat.id, AGENT, input=script.input, stream_mode=["updates", "values"]
    ):
        if part.event == "updates" and "__interrupt__" in part.data:
            values = await chat.say(command={"resume": "yes"})
    assert contents(values)[2:] == ["answer: yes", "rested", "Good."]


async def test_a_cancelled_answer_is_not_used_in_place_of_the_next(chat, model, tmp_path):
    gate = tmp_path / "gate"
    await chat.say(model.script(asking("Sure?", gate=str(gate)), "Good."))
    run_id = await chat.start(command={"resume": "yes"})

    async def working():
        return (await chat.run(run_id))["status"] == "running"

    await eventually(working)
    await chat.cancel(run_id)
    gate.touch()
    assert contents(await chat.say(command={"resume": "no"}))[2] == "answer: no"


async def test_a_double_click_does_not_answer_the_next_question(chat, model, tmp_path):
    gate = tmp_path / "gate"
    await chat.say(model.script(asking("First?", gate=str(gate)), asking("Delete all?")))
    run_id = await chat.start(command={"resume": "yes"}, multitask_strategy="enqueue")
    with pytest.raises(ConflictError, match="already being resumed"):
        await chat.start(command={"resume": "yes"}, multitask_strategy="enqueue")
    gate.touch()
    assert (await chat.join(run_id))["__interrupt__"][0]["value"] == "Delete all?"


async def test_several_questions_are_answered_by_id(chat, model):
    paused = await chat.say(model.script(asking("A?", "B?"), "Good."))
    with pytest.raises(UnprocessableEntityError, match="by interrupt id"):
        await chat.start(command={"resume": "yes"})
    with pytest.raises(ConflictError, match="not open"):
        await chat.start(command={"resume": {"0" * 32: "yes"}})
    answers = {found["id"]: found["value"].lower() for found in paused["__interrupt__"]}
    assert contents(await chat.say(command={"resume": answers}))[2:] == ["answer: a?", "answer: b?", "Good."]


async def test_goto_end_abandons_a_question(chat, model):
    await chat.say(model.script(asking("Sure?")))
    assert "__interrupt__" not in await chat.say(command={"goto": "__end__"})
    assert await chat.status() == "idle"


async def test_update_and_goto_leave_the_earlier_turn_as_it_was(chat, client, model):
    first = await chat.start(model.script("One."))
    before = contents(await chat.join(first))
    second = model.script("Two.")
    assert contents(await chat.say(command={"update": second.input, "goto": "model"})) == [
        *before,
        second.text,
        "Two.",
    ]
    assert contents(await chat.join(first)) == before
