"""The parts that differ between a server that is alone and a node of a cluster."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Self

from sika.config.settings import Settings
from sika.runtime.bridge import StreamBridge
from sika.runtime.dispatch import Dispatcher, TaskDispatcher
from sika.runtime.upkeep import Alone
from sika.runtime.worker import Worker
from sika.storage.database import Database


@dataclass(frozen=True)
class Coordination:
    bridge: StreamBridge
    dispatcher: Dispatcher
    alone: Alone
    working: Callable[[], AbstractAsyncContextManager[None]]  # Within it, the process takes on runs.

    @classmethod
    def for_one_process(cls, settings: Settings, database: Database, worker: Worker) -> Self:
        bridge = StreamBridge(settings.stream_bridge)
        return cls(bridge, TaskDispatcher(worker, database, bridge), lambda _: nullcontext(), nullcontext)
