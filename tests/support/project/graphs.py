"""Small graphs, each with one thing to show."""

import asyncio
import operator
import sys
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any

from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from support.deaf_model import DeafModel
from typing_extensions import TypedDict


class Trail(TypedDict):
    trail: Annotated[list[str], operator.add]


def one_node(node, state=Trail, **options):
    return StateGraph(state, **options).add_node(node).add_edge(START, node.__name__)


@dataclass
class Voice:
    prefix: str = "echo"


async def say(state: MessagesState, runtime: Runtime[Voice]):
    return {"messages": [AIMessage(f"{runtime.context.prefix}: {state['messages'][-1].text}")]}


echo = one_node(say, MessagesState, context_schema=Voice).compile()


async def first(state: Trail, runtime: Runtime):
    runtime.stream_writer({"at": "first"})
    if "fail" in state["trail"]:
        raise ValueError("told to fail")
    if "exit" in state["trail"]:
        sys.exit(3)
    if "keyboard" in state["trail"]:
        raise KeyboardInterrupt
    if "exit in a task" in state["trail"]:
        await asyncio.create_task(first({"trail": ["exit"]}, runtime))
    if "misfit" in state["trail"]:
        return {"trail": 5}
    if "deaf" in state["trail"]:
        await DeafModel().ainvoke("Hello")
    if "hang" in state["trail"]:
        await asyncio.Event().wait()
    return {"trail": ["first"]}


def second(state: Trail):
    if "exit in an OS thread" in state["trail"]:
        sys.exit(3)
    return {"trail": ["second"]}


steps = one_node(first).add_node(second).add_edge("first", "second")  # a builder


def _add_or_exit(old, new):
    return sys.exit(3) if "exit in the reducer" in new else old + new


class Fragile(TypedDict):
    trail: Annotated[list[str], _add_or_exit]


def spoil(state: Fragile):
    return {"trail": ["exit in the reducer"] if state["trail"][-1] == "spoil" else []}


def _route(state):
    return sys.exit(3) if "exit in the edge" in state["trail"] else END


exiting = one_node(spoil, Fragile).add_conditional_edges("spoil", _route)


def question(state: Trail):
    return {"trail": [f"answer: {interrupt('Which?')}"]}


asking = one_node(question).compile()


class Wrapped(TypedDict):
    result: list[str]


def outer(state: Wrapped):
    """Not a coroutine, so the subgraph uses the checkpointer's blocking methods."""
    return {"result": asking.invoke({"trail": ["inside"]})["trail"]}


nesting = one_node(outer, Wrapped).compile()


class Point(BaseModel):
    x: int


class Shape(BaseModel):
    point: Point = Point(x=0)
    label: str = ""


def move(state: Shape):
    return {"point": Point(x=state.point.x + 1)}


typed = one_node(move, Shape).compile()


async def recall(state: Trail, runtime: Runtime):
    await runtime.store.aput(("notes",), state["trail"][-1], {"text": state["trail"][-1]})
    return {"trail": [" ".join(sorted(item.key for item in await runtime.store.asearch(("notes",))))]}


memory = one_node(recall).compile()


def hand_up(state: Trail):
    return Command(graph=Command.PARENT, goto="after", update={"trail": ["handed up"]})


handing_up = one_node(hand_up).compile()


class Public(TypedDict):
    told: Any


class Private(Public):
    secret: str


async def reveal(state: Private, config):
    odd = {(1, 2): [float("nan"), date(2030, 1, 2)]}
    return {"told": [config["configurable"].get("colour"), config["recursion_limit"], odd], "secret": "kept"}


private = one_node(reveal, Private, output_schema=Public).compile().with_config(recursion_limit=7)


def embed(texts):
    if "break the embedder" in texts:
        raise ValueError("it is down")
    return [[float(word in text) + 0.01 for word in ("cat", "dog", "fish")] for text in texts]
