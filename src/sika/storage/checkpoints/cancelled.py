"""Keeps a task that was cancelled from passing for one that finished."""

import asyncio
from collections.abc import Sequence
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP
from langgraph.checkpoint.serde.types import ERROR

Writes = Sequence[tuple[str, Any]]


def without_cancelled_output(writes: Writes) -> Writes:
    """Drops what a cancelled task had written to the state, so that it is run again.

    A task writes its node's result first, and then where its edges lead. LangGraph takes any output as the
    whole, so after a stop between the two it would end the graph at that node, as a success.
    """
    if any(channel == ERROR and isinstance(value, asyncio.CancelledError) for channel, value in writes):
        return [write for write in writes if write[0] in WRITES_IDX_MAP]
    return writes
