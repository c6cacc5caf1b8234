"""A reply's tokens, reasoning and signatures, from the model to the client and back."""

import pytest
from support.chat import streamed_text
from support.scripted_model import Reply, words


async def test_many_tokens_become_few_chunks(chat, model):
    events = await chat.stream(model.script(Reply(words(4000))))
    assert streamed_text(events) == "".join(words(4000))
    assert len(events) < 400


DETAILS = [
    {"type": "reasoning.text", "index": 0, "format": "v1", "text": text} for text in ("Let me ", "add.")
]


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize(
    ("reply", "sent_back"),
    [
        ({"deltas": [{"reasoning_content": "Let me add."}]}, {"reasoning_content": "Let me add."}),
        ({"deltas": [{"reasoning": "Let me add."}]}, {"reasoning": "Let me add."}),
        (
            {"deltas": [{"reasoning_details": DETAILS}]},
            {"reasoning_details": [DETAILS[0] | {"text": "Let me add."}]},
        ),
        (
            {"text": ["<th", "ink>Let me", " add.</thi", "nk>"], "gap": 0.03},
            {"content": "<think>Let me add.</think>\n\n"},
        ),
    ],
)
async def test_reasoning_is_kept_apart_and_sent_back_as_it_came(
    server, chat, model, reply, sent_back, streaming
):
    server.configure(models=[model.entry(disable_streaming=not streaming), model.entry("other")])
    script = model.script(Reply(calls=[("add", {"a": 1, "b": 2})], **reply), "Three.")
    assert streamed_text(await chat.stream(script)) == "Three."
    assert (await chat.messages())[1]["additional_kwargs"]["reasoning_content"] == "Let me add."
    assert sent_back.items() <= script.requests[1]["messages"][2].items()

    later = model.script()
    await chat.say(later, context={"model_name": "other"})
    assert "Let me" not in str(later.requests)


async def test_calls_without_an_index_keep_their_thought_signature(chat, model):
    signature = {"google": {"thought_signature": "opaque"}}
    calls = [
        {"index": None, "id": f"g{n}", "function": {"name": "add", "arguments": f'{{"a": {n}, "b": 1}}'}}
        for n in (1, 2)
    ]
    script = model.script(Reply(calls=[calls[0] | {"extra_content": signature}, calls[1]]), "Done.")
    await chat.say(script)
    assert (await chat.contents())[2:] == ["2", "3", "Done."]
    assert [call.get("extra_content") for call in script.requests[1]["messages"][2]["tool_calls"]] == [
        signature,
        None,
    ]
