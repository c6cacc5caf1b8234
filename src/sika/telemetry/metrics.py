"""Prometheus metrics: those of one process, and the files through which any process reports for all."""

import asyncio
import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import orjson
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from sika.storage.records import Json

PUBLISH_SECONDS = 5
# A process that has been silent for this long is taken to be gone.
_STALE_SECONDS = 60
_LAG_PROBE_SECONDS = 0.25
_WAITS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_DURATIONS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_LAGS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5)


class Metrics:
    """Holds one process's metrics. Making one blocks. No user chooses a label, so the series are few."""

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
        """Measures the event loop's lag, until cancelled."""
        while True:
            due = time.perf_counter() + _LAG_PROBE_SECONDS
            await asyncio.sleep(_LAG_PROBE_SECONDS)
            self.loop_lag.observe(max(0, time.perf_counter() - due))

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"sika_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(f"sika_{name}_seconds", meaning, labels, registry=self.registry, buckets=buckets)


class SharedMetrics:
    """Lets any process answer a scrape for all of them, through files in home. Every method blocks.

    Several processes share one port, and a worker has none. prometheus_client's multiprocess mode does not
    fit: it drops the `process` label and the `process_*` series, names files by a pid that containers share,
    is switched on for a whole program at import, and writes through mmap, which a full disk makes fatal.
    """

    def __init__(self, home: Path, registry: CollectorRegistry, process: str | None = None) -> None:
        self._folder = home / "metrics"
        self._registry = registry
        self._process = process or f"{socket.gethostname()}-{os.getpid()}"
        self._lock = threading.Lock()

    def publish(self) -> list[Json]:
        """Writes this process's metrics to its file, and returns them."""
        with self._lock:
            figures = [_as_json(family) for family in self._registry.collect()]
            # With a full disk, a process still answers for itself.
            with suppress(OSError):
                self._folder.mkdir(exist_ok=True)
                draft = self._folder / f"{self._process}.draft"
                draft.write_bytes(orjson.dumps(figures))
                draft.replace(draft.with_suffix(".json"))
            return figures

    def exposition(self, active_runs: Mapping[str, int]) -> bytes:
        """Returns the metrics of all live processes in Prometheus's text format.

        It writes its own file first, or the next scrape could find older values, which look like a reset.
        """
        active = GaugeMetricFamily("sika_runs_active", "Unfinished runs, on all nodes.", labels=["state"])
        for state, count in active_runs.items():
            active.add_metric([state], count)
        families = _Collector({active.name: active})
        for process, figures in [(self._process, self.publish()), *self._read_others()]:
            for found in figures:
                empty = Metric(found["name"], found["help"], found["type"])
                family = families.setdefault(empty.name, empty)
                for name, labels, value in found["samples"]:
                    family.add_sample(name, labels | {"process": process}, value)
        return generate_latest(families)

    def _read_others(self) -> Iterator[tuple[str, list[Json]]]:
        for path in self._folder.glob("*.json"):
            with suppress(OSError, orjson.JSONDecodeError):
                if path.stem != self._process and not _is_stale(path):
                    yield path.stem, orjson.loads(path.read_bytes())

    def clear_stale(self) -> None:
        """Deletes the files of processes that are gone."""
        for path in self._folder.glob("*"):
            with suppress(OSError):
                if _is_stale(path):
                    path.unlink()


class _Collector(dict[str, Metric]):
    def collect(self) -> list[Metric]:
        return [*self.values()]


def _is_stale(path: Path) -> bool:
    return path.stat().st_mtime < time.time() - _STALE_SECONDS


def _as_json(family: Metric) -> Json:
    samples = [sample[:3] for sample in family.samples if not sample.name.endswith("_created")]
    return {"name": family.name, "help": family.documentation, "type": family.type, "samples": samples}
