"""What is logged, counted and traced of a run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime

from langchain_core.callbacks import BaseCallbackHandler
from opentelemetry import trace
from opentelemetry.context import Context

from sika.storage.records import Json, Run, now
from sika.telemetry import logs
from sika.telemetry.call_spans import CallSpans, mark_failed
from sika.telemetry.metrics import Metrics


def note_accepted(run: Run) -> None:
    """Ties a request to its run, which may execute later and on another node."""
    logs.note("run accepted", run_id=run.run_id, thread_id=run.thread_id)
    trace.get_current_span().set_attribute("sika.run_id", run.run_id)


class RunWatch:
    """Of one attempt. `due_since` is when the run could first have begun."""

    def __init__(self, metrics: Metrics, run: Run, due_since: datetime) -> None:
        self._metrics = metrics
        self._run = run
        self._due_since = due_since
        self._began = time.monotonic()
        self._span: trace.Span = trace.INVALID_SPAN
        self.callbacks: list[BaseCallbackHandler] = []

    @contextmanager
    def over(self, tracer: trace.Tracer | None) -> Iterator["RunWatch"]:
        run = self._run
        ids = {"run_id": run.run_id, "thread_id": run.thread_id}
        with ExitStack() as afterwards:
            afterwards.callback(logs.current_ids.reset, logs.current_ids.set(ids))
            if tracer:
                self._trace(tracer, ids, afterwards)
            if run.attempt == 1:
                self._metrics.queue_wait.labels(run.graph_id).observe(self._seconds_since_due())
            else:
                self._metrics.recoveries.labels(run.graph_id).inc()
            logs.note("run started", graph_id=run.graph_id, user_id=run.owner_id, attempt=run.attempt)
            yield self

    def first_token(self) -> None:
        if self._run.attempt == 1:
            self._metrics.first_token.labels(self._run.graph_id).observe(self._seconds_since_due())

    def ended(self, run: Run, spent: Sequence[Json]) -> None:
        """A run that is still active was set aside, or has gone to another node."""
        seconds = time.monotonic() - self._began
        self._metrics.duration.labels(run.graph_id).observe(seconds)
        if not run.status.is_active:
            self._metrics.runs.labels(run.graph_id, run.status).inc()
        for entry in spent:
            for direction in ("input", "output"):
                self._metrics.tokens.labels(entry["model"], direction).inc(
                    max(0, entry[f"{direction}_tokens"])
                )
        self._span.set_attribute("sika.status", run.status.value)
        if run.error and not (run.stop_reason and run.stop_reason.by_user):
            mark_failed(self._span, run.error["name"])
        event = "run set aside" if run.status.is_active else "run ended"
        logs.note(event, status=run.status, stop_reason=run.stop_reason, seconds=round(seconds, 3))

    def _trace(self, tracer: trace.Tracer, ids: dict[str, str], afterwards: ExitStack) -> None:
        run = self._run
        self._span = tracer.start_span(f"run {run.graph_id}", Context())
        self._span.set_attributes({f"sika.{name}": value for name, value in ids.items()})
        self._span.set_attribute("sika.attempt", run.attempt)
        afterwards.enter_context(
            trace.use_span(
                self._span, end_on_exit=True, record_exception=False, set_status_on_exception=False
            )
        )
        if self._span.is_recording():
            self.callbacks.append(calls := CallSpans(tracer, self._span))
            afterwards.callback(calls.close)

    def _seconds_since_due(self) -> float:
        # Another node's clock may be ahead.
        return max(0, (now() - self._due_since).total_seconds())
