"""The graphs that both servers run. Each gives the same result every time."""

import asyncio
import json
import operator
from dataclasses import dataclass
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.stream import (
    CheckpointsTransformer,
    CustomTransformer,
    StreamChannel,
    StreamTransformer,
    TasksTransformer,
    UpdatesTransformer,
)
from langgraph.types import interrupt
from typing_extensions import TypedDict

# Without these, `langgraph dev` sends nothing on their channels of the thread protocol.
_CHANNELS = [CheckpointsTransformer, CustomTransformer, TasksTransformer, UpdatesTransformer]


class Trail(TypedDict):
    trail: Annotated[list[str], operator.add]


@dataclass
class Voice:
    word: str = "second"


class Parrot(BaseChatModel):
    """Calls `add` if it is told to, and otherwise repeats the last message, word by word."""

    _llm_type = "parrot"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages, stop=None, run_manager=None, **options):
        if (text := messages[-1].text) == "add":
            call = {"name": "add", "id": "call-1", "index": 0, "args": json.dumps({"a": 2, "b": 3})}
            chunks = [AIMessageChunk("", tool_call_chunks=[call])]
        else:
            chunks = [AIMessageChunk(f"{word} ") for word in ["Heard:", *text.split()]]
        chunks[-1].chunk_position = "last"
        for chunk in chunks:
            yield ChatGenerationChunk(message=chunk)


def _only(node, state=Trail, **options):
    return StateGraph(state, **options).add_node(node).add_edge(START, node.__name__)


async def first(state: Trail, runtime: Runtime):
    if "fail" in state["trail"]:
        raise ValueError("told to fail")
    runtime.stream_writer({"name": "progress", "step": "x"})
    runtime.stream_writer({"name": "total", "payload": 2})
    runtime.stream_writer({"unnamed": True})
    runtime.stream_writer("text")
    return {"trail": ["first"]}


async def second(state: Trail, runtime: Runtime[Voice]):
    return {"trail": [(runtime.context or Voice()).word]}


async def one_step(state: Trail):
    return {"trail": ["done"]}


async def recite(state: MessagesState):
    return {"messages": [AIMessage("No model made this.")]}


async def speak(state: MessagesState):
    return {"messages": [await Parrot().ainvoke(state["messages"])]}


async def speak_by_events(state: MessagesState):
    return {"messages": [await (await Parrot().astream_events(state["messages"], version="v3")).output]}


async def speak_at_once(state: MessagesState):
    return {"messages": [await Parrot(disable_streaming=True).ainvoke(state["messages"])]}


class Counting(StreamTransformer):
    """Tells on a channel of its own how long the trail is."""

    def init(self):
        self._lengths = StreamChannel("length")
        return {"length": self._lengths}

    def process(self, event):
        if event["method"] == "values":
            self._lengths.push(len(event["params"]["data"]["trail"]))
        return True


async def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


async def question(state: Trail):
    return {"trail": [f"answer: {interrupt('Which?')}"]}


async def wait(state: Trail, runtime: Runtime):
    """Goes on once the store has an item whose key is the last of the trail."""
    runtime.stream_writer("waiting")
    while not await runtime.store.aget(("gates",), state["trail"][-1]):
        await asyncio.sleep(0.05)
    return {"trail": ["passed"]}


steps = (
    _only(first, context_schema=Voice)
    .add_node(second)
    .add_edge("first", "second")
    .compile(transformers=_CHANNELS)
)
canned = _only(recite, MessagesState).compile()
chat = _only(speak, MessagesState).compile()
chat_by_events = _only(speak_by_events, MessagesState).compile()
chat_at_once = _only(speak_at_once, MessagesState).compile()
counted = _only(one_step).compile(transformers=[Counting])
agent = create_agent(Parrot(), [add])
reviewed = create_agent(Parrot(), [add], middleware=[HumanInTheLoopMiddleware({"add": True})])
asking = _only(question).compile()
nesting = StateGraph(Trail).add_node("inner", _only(question).compile()).add_edge(START, "inner").compile()
nested = StateGraph(Trail).add_node("inner", _only(one_step).compile()).add_edge(START, "inner").compile()
gated = _only(wait).compile()
