"""A run carries on when the model or a tool misbehaves. The scripted model refuses any bad history."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from support.chat import contents, streamed_text
from support.scripted_model import Reply, history_fault, in_turn, words

from sika.agent.middleware.repair import repaired

texts, ids = st.sampled_from(["", " ", "text"]), st.sampled_from(["", "a", "b", "call_1"])
calls = st.fixed_dictionaries(
    {"name": st.sampled_from(["", "a b", "ok"]), "args": st.just({}), "id": ids | st.none()}
)
broken_calls = st.fixed_dictionaries(
    {"name": st.just("ok"), "args": st.just("{"), "id": ids, "error": st.none()}
)
any_message = st.one_of(
    st.builds(HumanMessage, texts),
    st.builds(SystemMessage, texts),
    st.builds(ToolMessage, texts, tool_call_id=ids),
    st.builds(
        AIMessage,
        texts,
        tool_calls=st.lists(calls, max_size=3),
        invalid_tool_calls=st.lists(broken_calls, max_size=1),
    ),
)


@given(st.lists(any_message, max_size=8))
def test_any_transcript_becomes_a_history_that_a_provider_accepts(transcript):
    before = [message.model_copy(deep=True) for message in transcript]
    history = repaired(transcript, sees_images=True)
    assert history_fault(convert_to_openai_messages(history)) is None
    assert not any(getattr(message, "invalid_tool_calls", None) for message in history)
    assert transcript == before


def raw_call(call_id="c1", name="add", arguments='{"a": 1, "b": 2}'):
    return {"id": call_id, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    ("calls", "result"),
    [
        ([raw_call(call_id="")], "3"),
        ([raw_call(), raw_call()], "3"),
        ([raw_call(name="")], "not the name of a tool"),
        ([raw_call(name="add numbers!")], "not the name of a tool"),
        ([raw_call(name="subtract")], "subtract is not a valid tool"),
        ([raw_call(arguments="not json")], "not a complete JSON object"),
        ([raw_call(arguments="[1, 2]")], "not a complete JSON object"),
        ([raw_call(arguments='{"a": 1, "b": 2')], "not a complete JSON object"),
        ([raw_call(arguments='{"a": 100000000000000000000, "b": "\\ud800"}')], "not a complete JSON object"),
        ([raw_call(arguments='{"a": "one"}')], "b: Field required"),
        ([("misbehave", {"how": "raise"})], "Error: RuntimeError: broke in /host/secret.py"),
        ([("misbehave", {"how": "surrogate"})], "caf?"),
        ([("misbehave", {"how": "empty"})], "(no output)"),
    ],
)
async def test_an_odd_call_gets_a_result_and_the_thread_goes_on(chat, model, calls, result):
    for _ in range(2):
        script = model.script(Reply(calls=calls), "Carried on.")
        events = await chat.stream(script, stream_mode=["messages-tuple", "values"])
        assert contents(events[-2].data)[-1] == "Carried on."
        assert result in script.requests[1]["messages"][-1]["content"]
    assert all(
        call["id"] and call["name"]
        for message in await chat.messages()
        for call in message.get("tool_calls", [])
    )


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (lambda: in_turn(Reply(""), "Second try."), "Second try."),
        (lambda: Reply(""), "The model gave an empty reply, twice."),
        (
            lambda: Reply(calls=[("add", {"a": 1, "b": 1})], finish="content_filter"),
            "The provider's content filter withheld the reply.",
        ),
    ],
)
async def test_an_empty_or_filtered_reply(chat, model, reply, shown):
    assert streamed_text(await chat.stream(model.script(reply()))) == shown
    assert contents(await chat.say(model.script("Next.")))[1::2] == [shown, "Next."]


async def test_what_a_client_sends_is_made_acceptable_too(chat, client, model):
    script = model.script()
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "tool", "content": "stray", "tool_call_id": "x"},
        {"role": "user", "content": [image]},
        {"role": "system", "content": "Speak French."},
        script.text,
    ]
    await client.runs.wait(chat.id, "lead_agent", input={"messages": messages})
    assert script.system().endswith("Speak French.")
    assert "AAAA" not in str(script.requests)


@pytest.mark.parametrize(("on", "tries"), [(True, 3), (False, 1)])
async def test_passing_faults_are_retried(server, chat, model, on, tries):
    server.configure(middleware={"model_retry": {"enabled": on, "first_delay_seconds": 0}})
    script = model.script(in_turn(Reply(status=429), Reply(status=503), "Third."))
    assert (streamed_text(await chat.stream(script)), len(script.requests)) == ("Third." if on else "", tries)


async def test_a_wrong_key_is_not_retried(chat, model):
    await chat.stream(script := model.script(Reply(status=401)))
    assert len(script.requests) == 1


async def test_a_retry_after_a_broken_stream_shows_no_text_twice(chat, model):
    events = await chat.stream(
        model.script(in_turn(Reply(words(9), cut_after=4), Reply(words(9), cut_after=6), Reply(words(9))))
    )
    (answer,) = (await chat.messages())[1:]
    assert streamed_text(events) == answer["content"] == "".join(words(9))
    assert {event.data[0]["id"] for event in events if event.event == "messages"} == {answer["id"]}


async def test_a_retry_that_says_something_else_withdraws_the_broken_reply(chat, model):
    events = await chat.stream(model.script(in_turn(Reply(words(9), cut_after=4), "Different.")))
    first, *_, withdrawal, answer = [event.data[0] for event in events if event.event == "messages"]
    assert (withdrawal["type"], withdrawal["id"]) == ("remove", first["id"])
    assert [answer["content"]] == (await chat.contents())[1:] == ["Different."]


async def test_a_repeating_call_is_warned_of_and_then_stopped(chat, model):
    script = model.script(Reply(calls=[("add", {"a": 1, "b": 1})]))
    events = await chat.stream(script)
    assert "same `add` call 5 times" in streamed_text(events)
    assert ["same call" in request["messages"][-1]["content"] for request in script.requests] == [
        False
    ] * 3 + [True] * 2
    assert (await chat.contents()).count("2") == 5


async def test_with_loop_detection_off_the_step_limit_ends_it(server, chat, model):
    server.configure(middleware={"loop_detection": False}, max_recursion_limit=20)
    events = await chat.stream(model.script(Reply(calls=[("add", {"a": 1, "b": 1})])))
    assert events[-2].data["error"] == "GraphRecursionError"
    assert (await chat.contents()).count("2") == 10


@pytest.mark.slow
async def test_eighty_different_calls_are_not_a_loop(chat, model):
    steps = [Reply(calls=[("add", {"a": step, "b": 0})]) for step in range(80)]
    assert contents(await chat.say(model.script(*steps, "Done.")))[-2:] == ["79", "Done."]


@pytest.mark.parametrize("on", [True, False])
async def test_oversized_output_goes_to_a_file(server, chat, model, on):
    server.configure(middleware={"tool_output": on})
    result = await chat.call(model, "misbehave", how="huge")
    assert ("line 0\n" in result, "line 19999" in result, len(result) < 12_000) == (True, True, on)
    if on:
        path = re.search(r"/mnt/\S+\.txt", result)[0]
        assert (
            await chat.call(model, "read_file", path=path, start_line=10_001, end_line=10_001) == "line 10000"
        )
