"""A factory in each form."""

import os
from contextlib import asynccontextmanager, contextmanager

from graphs import one_node
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send
from langgraph_sdk.runtime import ServerRuntime
from support.chunked_model import ChunkedModel
from support.tools import add, ask

_model = ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"], api_key="unused")
_agent = create_agent(_model, [add, ask])
_open = []


def _telling(note):
    async def tell(state):
        return {"trail": [note() if callable(note) else note]}

    return one_node(tell)


def agent():
    return _agent


def chorus():
    async def speak(text):
        return {"messages": [await _model.ainvoke(text)]}

    def each(state):
        return [Send("speak", message.text) for message in state["messages"]]

    return StateGraph(MessagesState).add_node(speak).add_conditional_edges(START, each)


def by_events():
    """Asks the model that the message names, or else the scripted one, by `astream_events`."""

    models = {
        "quiet": ChunkedModel(),
        "named": ChunkedModel(reply_id="reply-1"),
        "hidden": ChunkedModel(tags=[TAG_NOSTREAM]),
    }

    async def speak(state):
        text = state["messages"][-1].text
        model = models.get(text, _model)
        return {"messages": [await (await model.astream_events(text, version="v3")).output]}

    return one_node(speak, MessagesState)


def plain():
    return _telling(os.environ["GREETING"]).compile()


async def awaited(config: RunnableConfig):
    if config["configurable"].get("colour") == "invisible":
        raise ValueError("no such colour")
    return _telling(config["configurable"].get("colour", "none"))


@contextmanager
def managed(runtime: ServerRuntime, config: RunnableConfig):
    yield _telling(f"{runtime.access_context} {config['configurable'].get('colour')}").compile()


@asynccontextmanager
async def async_managed(config: RunnableConfig, runtime: ServerRuntime):
    _open.append(runtime.user.identity)
    try:
        yield _telling(lambda: f"{_open.count(runtime.user.identity)} open").compile()
    finally:
        _open.remove(runtime.user.identity)
