"""The call to the model itself, at the centre of the middleware, and what readers are told of it."""

import logging
from typing import Any, Literal

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, RemoveMessage
from langchain_core.runnables import Runnable
from langgraph.config import get_stream_writer
from langgraph.graph.message import push_message

from sika.agent.middleware.base import Request, Response
from sika.agent.tools.definitions import ToolDefinitions
from sika.models.failures import ModelCallError
from sika.models.model import Model
from sika.models.provider_state import History
from sika.models.streaming import stream_reply

logger = logging.getLogger(__name__)


def report(status: Literal["waiting", "retrying", "compacting"], **more: object) -> None:
    """Tells the run's readers why its model is quiet, in the `custom` stream mode."""
    get_stream_writer()({"type": "model_status", "status": status, **more})


def report_wait(seconds: float) -> None:
    report("waiting", seconds=round(seconds))


async def call_model(model: Model, definitions: ToolDefinitions, request: Request) -> Response:
    """Calls the chat model in `request`, which an operator's middleware may have replaced."""
    tools = definitions.of(request.tools, model.provider)
    options = model.provider.caching(request.model) if model.settings.prompt_caching else {}
    options |= request.model_settings
    bound: Runnable[Any, Any] = (
        request.model.bind_tools(tools, tool_choice=request.tool_choice, **options)
        if tools
        else request.model.bind(**options)
    )
    messages = [request.system_message, *request.messages] if request.system_message else request.messages

    async def ask(history: History) -> AIMessage:
        reply = await stream_reply(model, history.messages, bound=bound, on_wait=report_wait)
        return history.stamped(reply)

    history = History(request.model, tools, messages)
    try:
        return ModelResponse([await ask(history)])
    except ModelCallError as error:
        if not (error.is_stale_state and history.has_state):
            raise
        # As after a change of API key, which the checksum does not see.
        logger.info("The model's earlier reasoning is left out from here on. %s", error.details)
    return ModelResponse([await ask(History(request.model, tools, messages, drop_state=True))])


def announce(reply: BaseMessage, text: str) -> None:
    """Stream `text` as the last piece of `reply`."""
    push_message(AIMessageChunk(content=text, id=reply.id, chunk_position="last"), state_key=None)


def withdraw(reply: BaseMessage) -> None:
    """Tell clients to drop what has streamed of `reply`."""
    push_message(RemoveMessage(reply.id or ""), state_key=None)
