"""The many ways in which OpenAI-compatible servers send the same reply."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.providers.common import event
from support.scripted_model import Reply, in_turn

from sika.models.tags import CallTagSplitter

ONE, TWO = '{"a": 1, "b": 1}', '{"a": 2, "b": 1}'
END = event({"choices": [{"delta": {}, "finish_reason": "stop"}]})


def call(arguments, name=None, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


def stream(*deltas):
    return "".join(event({"choices": [{"delta": delta}]}) for delta in deltas) + END


def whole(**message):
    return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": "stop"}]}


def tagged(arguments):
    return f'<tool_call>\n{{"name": "add", "arguments": {arguments}}}\n</tool_call>\n'


CALLS = {
    "no index and no id": stream(call(ONE, "add"), call(TWO, "add")),
    "one index and no id, in pieces": stream(
        call(ONE[:4], "add", index=0),
        call(ONE[4:], index=0),
        call(TWO[:4], "add", index=0),
        call(TWO[4:], index=0),
    ),
    "one index, interleaved by id": stream(
        call("", "add", index=0, id="x"),
        call("", "add", index=0, id="y"),
        call(ONE, index=0, id="x"),
        call(TWO, index=0, id="y"),
    ),
    "the name with every piece": stream(
        call(ONE[:4], "add", index=0, id="x"),
        call(ONE[4:], "add", index=0),
        call(TWO, "add", index=1, id="y"),
    ),
    "the name in pieces": stream(
        call("", "a", index=0, id="x"), call(ONE, "dd", index=0), call(TWO, "add", index=1)
    ),
    "a new id with every piece": stream(
        call("", "add", index=0, id="p"),
        call(ONE[:4], "add", index=0, id="q"),
        call(ONE[4:], index=0, id="r"),
        call(TWO, "add", index=1, id="s"),
    ),
    "a new index with every piece": stream(
        call(ONE[:4], "add", index=0, id="x"), call(ONE[4:], index=1), call(TWO, "add", index=2, id="y")
    ),
    "empty arguments first": stream(
        call("{}", "add", index=0, id="x"),
        call(ONE, index=0),
        call("{}", "add", index=1, id="y"),
        call(TWO, "add", index=1, id="y"),
    ),
    "the whole call once more": stream(
        call(ONE[:4], "add", index=0, id="x"),
        call(ONE[4:], index=0),
        call(ONE, "add", index=0, id="x"),
        call(TWO, "add", index=1, id=7),
    ),
    "arguments as an object, or encoded twice": stream(
        call(json.loads(ONE), "add", index=0), call(json.dumps(TWO), "add", index=1)
    ),
    "function_call": stream(
        *({"function_call": {"name": "add", "arguments": given}} for given in (ONE, TWO))
    ),
    "a message for a delta": event(
        whole(tool_calls=[call(given, "add")["tool_calls"][0] for given in (ONE, TWO)])
    ),
    "no stream at all": json.dumps(
        whole(tool_calls=[call(given, "add")["tool_calls"][0] for given in (ONE, TWO)]), indent=2
    ),
    "tags in the text": stream({"content": "<tool"}, {"content": tagged(ONE)[5:] + tagged(json.dumps(TWO))}),
}


@pytest.mark.parametrize("shape", CALLS)
async def test_two_calls_are_made_however_they_are_sent(chat, model, shape):
    await chat.say(model.script(Reply(raw=CALLS[shape].encode()), "Done."))
    assert (await chat.contents())[1:] == ["", "2", "3", "Done."]


@pytest.mark.parametrize(
    "raw",
    [
        stream(
            {"content": [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "Hi"}]},
            {"content": ["."]},
        ),
        stream(
            {"content": None, "reasoning": "hm", "tool_calls": None},
            {"content": {"type": "text", "text": "Hi."}},
        ),
        stream(
            {"reasoning_content": "hm", "function_call": {"name": "", "arguments": ""}}, {"content": "Hi."}
        ),
        event({"choices": []}) + stream({"reasoning": "hm", "content": "Hi."}) + event(whole(content="Hi.")),
        json.dumps(whole(content="Hi.", reasoning_content="hm")),
    ],
)
async def test_text_and_reasoning_are_read_however_they_are_sent(chat, model, raw):
    *_, reply = (await chat.say(model.script(Reply(raw=raw.encode()))))["messages"]
    assert (reply["content"], reply["additional_kwargs"]["reasoning_content"]) == ("Hi.", "hm")


async def test_a_character_split_inside_arguments_is_whole_again(chat, model):
    raw = stream(
        call('{"path": "a.txt", "content": "\ud83d', "write_file", index=0), call('\ude00"}', index=0)
    )
    await chat.say(model.script(Reply(raw=raw.encode()), "Done."))
    assert await chat.call(model, "read_file", path="a.txt") == "\U0001f600"


COUNTS = {"prompt_tokens": 50, "completion_tokens": 9, "total_tokens": 59}


@pytest.mark.parametrize(
    "ending",
    [
        {"choices": [{"delta": {}, "finish_reason": "stop", "usage": COUNTS | {"cached_tokens": 40}}]},
        {
            "choices": [{"delta": {}, "finish_reason": "stop"}],
            "x_groq": {"usage": COUNTS | {"prompt_tokens_details": {"cached_tokens": 40}}},
        },
    ],
)
async def test_usage_is_found_wherever_it_is_put(chat, model, ending):
    raw = event({"choices": [{"delta": {"content": "Hi."}}]}) + event(ending)
    await chat.say(model.script(Reply(raw=raw.encode())))
    (run,) = await chat.client.runs.list(chat.id)
    assert (run["total_tokens"], run["total_cached_tokens"], run["estimated_call_count"]) == (59, 40, 0)


async def test_an_empty_reasoning_field_goes_back_filled(chat, model):
    script = model.script(
        Reply(deltas=[{"reasoning_content": ""}], calls=[("add", {"a": 1, "b": 1})]), "Two."
    )
    await chat.say(script)
    assert script.requests[1]["messages"][2]["reasoning_content"] == " "


async def test_tags_are_text_when_switched_off_and_broken_ones_get_an_error(server, chat, model):
    script = model.script(in_turn(tagged('{"a": 1,'), "Sorry."))
    await chat.say(script)
    assert "not a complete JSON object" in script.requests[1]["messages"][-1]["content"]
    server.configure(models=[model.entry(tool_call_tags=False)])
    assert (await chat.say(model.script(tagged(ONE))))["messages"][-1]["content"] == tagged(ONE)


@given(
    st.sampled_from(
        [
            (f"Adding.\n{tagged(ONE)}", "Adding.\n", 1),
            (f"```\ncode\n```\n{tagged(ONE)}{tagged(TWO)}", "```\ncode\n```\n", 2),
            (tagged(ONE).removesuffix("</tool_call>\n"), "", 1),
            *(
                (quote, quote, 0)
                for quote in (
                    f"Like this:\n```xml\n{tagged(ONE)}```",
                    f"Write {tagged(ONE)}",
                    f"{tagged(ONE)}That is how a call looks.",
                    "<tool_call>\nis a tag",
                    "a\n<tool",
                )
            ),
        ]
    ),
    st.integers(1, 20),
)
def test_only_tags_that_end_a_reply_are_calls_wherever_the_text_is_cut(case, size):
    text, shown, count = case
    splitter = CallTagSplitter()
    parts = [splitter.split(text[start : start + size])[0] for start in range(0, len(text), size)]
    rest, calls = splitter.split("", last=True)
    assert ("".join(parts) + rest, len(calls)) == (shown, count)
