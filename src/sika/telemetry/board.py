"""Lets any process answer a scrape for all of them.

Several processes share one port, and a worker has none. So each posts its figures in the home folder.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import orjson
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from sika.storage.records import Json

FOLDER_NAME = "metrics"
POST_SECONDS = 5
# A process that has been silent for this long is taken to be gone.
_STALE_SECONDS = 60


class _Families(dict[str, Metric]):
    def collect(self) -> list[Metric]:
        return [*self.values()]


class Board:
    """Every method blocks."""

    def __init__(self, home: Path, registry: CollectorRegistry, process: str | None = None) -> None:
        self._folder = home / FOLDER_NAME
        self._registry = registry
        self._process = process or f"{socket.gethostname()}-{os.getpid()}"
        self._posting = threading.Lock()

    def post(self) -> list[Json]:
        with self._posting:
            figures = [_plain(family) for family in self._registry.collect()]
            # With a full disk, a process still answers for itself.
            with suppress(OSError):
                self._folder.mkdir(exist_ok=True)
                draft = self._folder / f"{self._process}.draft"
                draft.write_bytes(orjson.dumps(figures))
                draft.replace(draft.with_suffix(".json"))
            return figures

    def exposition(self, active_runs: Mapping[str, int]) -> bytes:
        """Posts first. Otherwise the next scrape could find older figures, which would look like a reset."""
        active = GaugeMetricFamily("sika_runs_active", "Unfinished runs, on all nodes.", labels=["state"])
        for state, count in active_runs.items():
            active.add_metric([state], count)
        families = _Families({active.name: active})
        for process, figures in [(self._process, self.post()), *self._of_others()]:
            for found in figures:
                family = families.setdefault(
                    found["name"], Metric(found["name"], found["help"], found["type"])
                )
                for name, labels, value in found["samples"]:
                    family.add_sample(name, labels | {"process": process}, value)
        return generate_latest(families)

    def _of_others(self) -> Iterator[tuple[str, list[Json]]]:
        for path in self._folder.glob("*.json"):
            with suppress(OSError, orjson.JSONDecodeError):
                if path.stem != self._process and not _is_stale(path):
                    yield path.stem, orjson.loads(path.read_bytes())

    def clear_stale(self) -> None:
        for path in self._folder.glob("*"):
            with suppress(OSError):
                if _is_stale(path):
                    path.unlink()


def _is_stale(path: Path) -> bool:
    return path.stat().st_mtime < time.time() - _STALE_SECONDS


def _plain(family: Metric) -> Json:
    samples = [sample[:3] for sample in family.samples if not sample.name.endswith("_created")]
    return {"name": family.name, "help": family.documentation, "type": family.type, "samples": samples}
