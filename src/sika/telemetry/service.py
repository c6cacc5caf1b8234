"""The metrics and traces of one process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from sika.config.live import LiveConfig
from sika.config.settings import OtelSettings
from sika.errors import needing_extra
from sika.storage.records import Run
from sika.telemetry.metrics import PUBLISH_SECONDS, Metrics, SharedMetrics
from sika.telemetry.runs import RunTelemetry

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider


class Telemetry:
    """Owns the process's metrics and its tracer. Making one blocks."""

    def __init__(self, config: LiveConfig) -> None:
        self.metrics = Metrics()
        self.shared_metrics = SharedMetrics(config.locations.home, self.metrics.registry)
        self.traces = _tracer_provider(config.settings.otel)
        self._tracer = self.traces.get_tracer("sika") if self.traces else None

    def watch(self, run: Run, due_since: datetime) -> AbstractContextManager[RunTelemetry]:
        """Logs, counts and traces one attempt at a run, for the length of a `with` block."""
        return RunTelemetry(self.metrics, run, due_since).recording(self._tracer)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Measures loop lag and publishes the metrics in the background. Flushes the traces at the end."""
        tasks = [asyncio.create_task(work) for work in (self.metrics.probe_loop(), self._keep_publishing())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            if self.traces:
                await asyncio.to_thread(self.traces.shutdown)

    async def _keep_publishing(self) -> None:
        await asyncio.to_thread(self.shared_metrics.clear_stale)
        while True:
            await asyncio.sleep(PUBLISH_SECONDS)
            await asyncio.to_thread(self.shared_metrics.publish)


def _tracer_provider(settings: OtelSettings) -> "TracerProvider | None":
    if settings.endpoint is None:
        return None
    with needing_extra("otel", "otel.endpoint"):
        from sika.telemetry.otlp import provider_for
    return provider_for(settings)
