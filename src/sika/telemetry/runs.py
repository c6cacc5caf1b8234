"""The logs, metrics and spans of a run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGeneration, LLMResult
from langgraph.errors import GraphBubbleUp
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, StatusCode, Tracer, set_span_in_context

from sika.storage import usage
from sika.storage.records import Json, Run, now
from sika.telemetry import logs
from sika.telemetry.metrics import Metrics


def note_accepted(run: Run) -> None:
    """Adds the run's id to its request's log and span, since it may execute later and on another node."""
    logs.log_event("run accepted", run_id=run.run_id, thread_id=run.thread_id)
    trace.get_current_span().set_attribute("sika.run_id", run.run_id)


class RunTelemetry:
    """Records one attempt at a run. `due_since` is when the run could first have begun."""

    def __init__(self, metrics: Metrics, run: Run, due_since: datetime) -> None:
        self._metrics = metrics
        self._run = run
        self._due_since = due_since
        self._began = time.monotonic()
        self._span: Span = trace.INVALID_SPAN
        self.callbacks: list[BaseCallbackHandler] = []

    @contextmanager
    def recording(self, tracer: Tracer | None) -> Iterator["RunTelemetry"]:
        """Records the start. Within the block, log lines carry the run's ids, and its span is current."""
        run = self._run
        ids = {"run_id": run.run_id, "thread_id": run.thread_id}
        with ExitStack() as stack:
            stack.callback(logs.current_ids.reset, logs.current_ids.set(ids))
            if tracer:
                self._trace(tracer, ids, stack)
            if run.attempt == 1:
                self._metrics.queue_wait.labels(run.graph_id).observe(self._seconds_since_due())
            else:
                self._metrics.recoveries.labels(run.graph_id).inc()
            logs.log_event("run started", graph_id=run.graph_id, user_id=run.actor_id, attempt=run.attempt)
            yield self

    def first_token(self) -> None:
        """Records the time to the first token, on a run's first attempt only."""
        if self._run.attempt == 1:
            self._metrics.first_token.labels(self._run.graph_id).observe(self._seconds_since_due())

    def ended(self, run: Run, spent: Sequence[Json]) -> None:
        """Records the end. A run that is still active was suspended, or has gone to another node."""
        seconds = time.monotonic() - self._began
        self._metrics.duration.labels(run.graph_id).observe(seconds)
        if not run.status.is_active:
            self._metrics.runs.labels(run.graph_id, run.status).inc()
        for entry in spent:
            for direction in ("input", "output"):
                count = max(0, entry[f"{direction}_tokens"])
                self._metrics.tokens.labels(entry["model"], direction).inc(count)
        self._span.set_attribute("sika.status", run.status.value)
        if run.error and not (run.stop_reason and run.stop_reason.by_user):
            _mark_failed(self._span, run.error["name"])
        event = "run set aside" if run.status.is_active else "run ended"
        logs.log_event(event, status=run.status, stop_reason=run.stop_reason, seconds=round(seconds, 3))

    def _trace(self, tracer: Tracer, ids: dict[str, str], stack: ExitStack) -> None:
        run = self._run
        span = self._span = tracer.start_span(f"run {run.graph_id}", Context())
        span.set_attributes({f"sika.{name}": value for name, value in ids.items()})
        span.set_attribute("sika.attempt", run.attempt)
        stack.enter_context(
            trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False)
        )
        if span.is_recording():
            self.callbacks.append(calls := _CallSpans(tracer, span))
            stack.callback(calls.close)

    def _seconds_since_due(self) -> float:
        # Another node's clock may be ahead.
        return max(0, (now() - self._due_since).total_seconds())


class _CallSpans(BaseCallbackHandler):
    """Makes a span for each model call and tool call. None holds a prompt, an argument or a result."""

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
        """Ends the spans that are still open, since a call that was cancelled reports no end."""
        for call_id in [*self._open]:
            self._end(call_id)

    def _start(self, call_id: UUID, operation: str, key: str, name: str) -> None:
        attributes = {"gen_ai.operation.name": operation, key: name}
        span = self._tracer.start_span(f"{operation} {name}", self._parent, attributes=attributes)
        self._open[call_id] = span

    def _end(self, call_id: UUID, error_type: str | None = None) -> None:
        if span := self._open.pop(call_id, None):
            if error_type:
                _mark_failed(span, error_type)
            span.end()


def _mark_failed(span: Span, error_type: str) -> None:
    """Marks the span with the error's type, but not its message, which may quote the conversation."""
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)
