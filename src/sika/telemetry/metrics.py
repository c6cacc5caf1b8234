"""The figures that one process keeps."""

import asyncio
import time

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

_WAITS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_DURATIONS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_LAGS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5)
_LAG_PROBE_SECONDS = 0.25


class Metrics:
    """Making one blocks. No label holds anything that a user chose, so the series are few."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.runs = self._counter("runs", "Runs that ended.", "graph", "status")
        self.recoveries = self._counter("run_recoveries", "Attempts at a run after its first.", "graph")
        self.tokens = self._counter("tokens", "Tokens that runs spent.", "model", "direction")
        self.requests = self._counter("http_requests", "Responses, by their status.", "status")
        self.queue_wait = self._histogram("queue_wait", "From a run being due to its start.", _WAITS, "graph")
        self.first_token = self._histogram(
            "time_to_first_token", "From a run being due to its first token.", _WAITS, "graph"
        )
        self.duration = self._histogram("run_duration", "Of each attempt at a run.", _DURATIONS, "graph")
        self.loop_lag = self._histogram("loop_lag", "How late the event loop runs a timer.", _LAGS)

    async def probe_loop(self) -> None:
        while True:
            due = time.perf_counter() + _LAG_PROBE_SECONDS
            await asyncio.sleep(_LAG_PROBE_SECONDS)
            self.loop_lag.observe(max(0, time.perf_counter() - due))

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"sika_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(f"sika_{name}_seconds", meaning, labels, registry=self.registry, buckets=buckets)
