"""The merging model class: the same final message as ChatOpenAI, plus the reasoning that it drops."""

import asyncio
import json
from itertools import pairwise

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import (
    AIMessage,
    ChatMessage,
    HumanMessage,
    ToolMessage,
    message_chunk_to_message,
)
from langchain_openai import ChatOpenAI

from sika.models.merged_stream import ChunkThrottle
from sika.models.openai_chat import MergedChatOpenAI
from sika.models.tags import ThinkTagSplitter

texts = st.text(st.characters(codec="utf-8", exclude_characters="<"), max_size=12)
cut_points = st.lists(st.integers(0, 3000), max_size=8)


def cut(whole, points):
    edges = [0, *sorted(point % (len(whole) + 1) for point in points), len(whole)]
    return [whole[start:end] for start, end in pairwise(edges)]


@st.composite
def responses(draw):
    deltas = [{"role": "assistant", "content": draw(st.sampled_from(["", None]))}]
    deltas += [{"content": text} for text in draw(st.lists(texts, max_size=10))]
    tails = []
    for index in range(draw(st.integers(0, 3))):
        deltas.append(
            {
                "tool_calls": [
                    {"index": index, "id": f"c{index}", "function": {"name": f"f{index}", "arguments": ""}}
                ]
            }
        )
        arguments = json.dumps(draw(st.dictionaries(texts, texts, max_size=2))) + draw(
            st.sampled_from(["", "", "]"])
        )
        tails.append(
            [
                {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
                for piece in cut(arguments, draw(cut_points))
            ]
        )
    while tails := [tail for tail in tails if tail]:
        deltas.append(tails[draw(st.integers(0, len(tails) - 1))].pop(0))
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append(
        {"choices": [{"index": 0, "delta": {}, "finish_reason": draw(st.sampled_from(["stop", "length"]))}]}
    )
    usage = {"usage": {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}}
    match draw(st.sampled_from(["none", "with finish", "alone"])):
        case "with finish":
            events[-1] |= usage
        case "alone":
            events.append({"choices": [], **usage})
    newline, space = draw(st.sampled_from(["\n", "\r\n"])), draw(st.sampled_from(["", " "]))
    lines = [f"data:{space}{json.dumps({'model': 'm', **event}, ensure_ascii=False)}" for event in events]
    lines.insert(draw(st.integers(0, len(lines))), ": still here")
    lines += draw(st.sampled_from([[], ["data: [DONE]"]]))
    return cut("".join(line + newline * 2 for line in lines).encode(), draw(cut_points))


class NoWait(ChunkThrottle):
    window = 0


async def final_message(kind, packets, **more):
    async def body():
        for packet in packets:
            yield packet
            for _ in range(10):
                await asyncio.sleep(0)  # No wait: the reader gets its turns before the next packet.

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, content=body())))
    model = kind(
        model="m", api_key="k", base_url="http://127.0.0.1:1", http_async_client=http, client=object(), **more
    )
    first, *rest = [chunk async for chunk in model.astream("Hi.")]
    return message_chunk_to_message(first + rest).model_dump(exclude={"id"})


@pytest.mark.slow
@given(responses())
def test_the_same_bytes_give_the_same_message_as_chat_openai(packets):
    merged = asyncio.run(final_message(MergedChatOpenAI, packets, chunk_throttle=NoWait()))
    assert merged == asyncio.run(final_message(ChatOpenAI, packets))


@given(
    st.text("ab <>/think", max_size=12).filter(lambda text: "</think>" not in text),
    st.text("ab<>/think", max_size=12),
    cut_points,
)
def test_think_tags_are_found_wherever_the_text_is_cut(thought, answer, points):
    splitter = ThinkTagSplitter()
    parts = [splitter.split(piece) for piece in cut(f"\n<think>{thought}</think>\n\n{answer}", points)]
    parts.append(splitter.split("", last=True))
    assert ["".join(column) for column in zip(*parts, strict=True)] == [thought, answer]


@pytest.mark.parametrize("responses_api", [False, True])
def test_a_request_is_the_same_as_chat_openai_makes(responses_api):
    call = {"name": "add", "args": {"a": 1}, "id": "c1"}
    broken = call | {"args": "{", "error": None}
    history = [
        ("system", "Be brief."),
        *(("user", "long " * 50), AIMessage("long " * 50, tool_calls=[call])),
        *(ToolMessage("long " * 50, tool_call_id="c1"), AIMessage([{"type": "text", "text": "long " * 50}])),
        *(("user", "More."), AIMessage("longer " * 50, name="other"), ("user", "More."), AIMessage("Short.")),
        *(
            HumanMessage("Hi.", name="ada"),
            AIMessage("", tool_calls=[call]),
            ToolMessage("", tool_call_id="c1"),
        ),
        *(ToolMessage("1", tool_call_id="c1", name="add"), AIMessage(""), ChatMessage("Hi.", role="critic")),
        *(
            AIMessage("Hi.", additional_kwargs={"name": "other"}),
            AIMessage("Hi.", invalid_tool_calls=[broken]),
        ),
    ]
    ours, theirs = (
        kind(api_key="unused", use_responses_api=responses_api)._get_request_payload(history)
        for kind in (MergedChatOpenAI, ChatOpenAI)
    )
    assert ours == theirs


def test_a_think_tag_inside_an_answer_is_just_text():
    assert ThinkTagSplitter().split("Use <think> tags</think>") == ("", "Use <think> tags</think>")


def test_the_window_widens_with_load_up_to_100_ms():
    throttle, windows = ChunkThrottle(), []
    for throttle.streams in (1, 50, 5000):
        windows.append(throttle.window)
    assert windows[0] <= 0.02 < windows[1] < windows[2] == 0.1


@pytest.mark.parametrize("ends", [True, False])
async def test_a_body_that_outlasts_its_last_event_is_read_out_or_else_closed(monkeypatch, ends):
    """A connection can serve the next call only if its body was read to the end."""
    monkeypatch.setattr("sika.models.merged_stream._LINGER_SECONDS", 1000 if ends else 0)
    may_end, closed, was_read_out = asyncio.Event(), asyncio.Event(), []

    class Body(httpx2.AsyncByteStream):
        async def __aiter__(self):
            yield b'data: {"choices": [{"delta": {"content": "Hi."}}]}\n\ndata: [DONE]\n\n'
            await may_end.wait()
            was_read_out.append(True)

        async def aclose(self):
            closed.set()

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, stream=Body())))
    model = MergedChatOpenAI(model="m", api_key="k", base_url="http://127.0.0.1:1", http_async_client=http)
    assert "".join([chunk.text async for chunk in model.astream("Hi.")]) == "Hi."
    if ends:
        may_end.set()
    await asyncio.wait_for(closed.wait(), 30)
    assert any(was_read_out) == ends
