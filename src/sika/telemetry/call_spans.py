"""A span for each model call and tool call of a run. None holds a prompt, an argument or a result."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGeneration, LLMResult
from langgraph.errors import GraphBubbleUp
from opentelemetry.trace import Span, StatusCode, Tracer, set_span_in_context

from sika.storage import usage
from sika.storage.records import Json


def mark_failed(span: Span, error_type: str) -> None:
    """Without the message, which may quote the conversation."""
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


class CallSpans(BaseCallbackHandler):
    run_inline = True
    ignore_chain = True

    def __init__(self, tracer: Tracer, run_span: Span) -> None:
        self._tracer = tracer
        self._parent = set_span_in_context(run_span)
        self._open: dict[UUID, Span] = {}

    def on_chat_model_start(self, *_: Any, run_id: UUID, metadata: Json | None = None, **__: Any) -> None:
        self._start(run_id, "chat", "gen_ai.request.model", usage.model_of(metadata))

    def on_tool_start(self, serialized: Json, *_: Any, run_id: UUID, **__: Any) -> None:
        self._start(run_id, "execute_tool", "gen_ai.tool.name", serialized["name"])

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        reply = next((found for group in response.generations for found in group), None)
        if (span := self._open.get(run_id)) and isinstance(reply, ChatGeneration):
            spent = getattr(reply.message, "usage_metadata", None) or {}
            for key in spent.keys() & {"input_tokens", "output_tokens"}:
                span.set_attribute(f"gen_ai.usage.{key}", spent[key])
        self._end(run_id)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, "ToolError" if getattr(output, "status", None) == "error" else None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        is_failure = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
        self._end(run_id, type(error).__name__ if is_failure else None)

    on_tool_error = on_llm_error

    def close(self) -> None:
        """A call that was cancelled reports no end."""
        for call_id in [*self._open]:
            self._end(call_id)

    def _start(self, call_id: UUID, operation: str, key: str, name: str) -> None:
        attributes = {"gen_ai.operation.name": operation, key: name}
        self._open[call_id] = self._tracer.start_span(
            f"{operation} {name}", self._parent, attributes=attributes
        )

    def _end(self, call_id: UUID, error_type: str | None = None) -> None:
        if span := self._open.pop(call_id, None):
            if error_type:
                mark_failed(span, error_type)
            span.end()
