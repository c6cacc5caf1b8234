"""Rebuilds a delta channel from its writes, and keeps the result for the threads that are in use.

A checkpoint does not hold such a channel's value, only its ancestors' writes do. Those never change once the
checkpoint exists, so what was read for one turn serves the next, which reads only what has been added. It is
as right on one node of many, since each read starts from a checkpoint that the database has just given.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import DeltaChannelHistory, PendingWrite, writes_sort_key

from sika.compat.checkpoints import DeltaSnapshot
from sika.storage.checkpoints.tables import Ancestor, CheckpointTables

# By a graph's id and a channel's name: the channel, if the graph's nodes leave its value's items unchanged.
SharedChannel = Callable[[str, str], DeltaChannel[Any] | None]

# What a loaded message takes beside its text.
_BYTES_PER_ITEM = 2000
# A thread with fewer items is read as quickly as its entry is kept.
_WORTH_KEEPING = 16


@dataclass
class _Replay:
    """One line of checkpoints, from a snapshot or a thread's start to `head`."""

    head: str
    seed: list[Any]
    value: list[Any]  # at `head`
    writes: list[PendingWrite] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)  # by checkpoint: how many of the writes lead to it
    size: int = 0

    def history_at(self, checkpoint_id: str) -> DeltaChannelHistory:
        if checkpoint_id == self.head:
            return {"seed": [*self.value], "writes": []}
        return {"seed": [*self.seed], "writes": self.writes[: self.counts[checkpoint_id]]}


class ReplayCache:
    """Serves one connection, whose OS thread alone calls it. Every method blocks."""

    def __init__(self, tables: CheckpointTables, max_bytes: int) -> None:
        self.shared_channel: SharedChannel = lambda graph_id, name: None
        self._tables = tables
        self._max_bytes = max_bytes
        self._replays: OrderedDict[str, tuple[str, str, _Replay]] = OrderedDict()  # with graph and channel
        self._size = 0

    def history(self, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, DeltaChannelHistory]:
        address = config["configurable"]
        is_simple = len(channels) == 1 and address.get("checkpoint_id") and not address.get("checkpoint_ns")
        if is_simple and (
            found := self._history(str(address["thread_id"]), address["checkpoint_id"], *channels)
        ):
            return {channels[0]: found}
        return self._tables.saver.get_delta_channel_history(config=config, channels=channels)

    def forget(self, thread_id: str) -> None:
        if kept := self._replays.pop(thread_id, None):
            self._size -= kept[2].size

    def _history(self, thread_id: str, checkpoint_id: str, name: str) -> DeltaChannelHistory | None:
        """None leaves it to the saver, which is right for any line of checkpoints but unpacks them all."""
        graph_id, kept_name, replay = self._replays.get(thread_id, ("", "", None))
        if kept_name != name or not self.shared_channel(graph_id, name):
            graph_id, replay = "", None
        if replay and checkpoint_id in replay.counts:
            self._replays.move_to_end(thread_id)
            return replay.history_at(checkpoint_id)

        line = self._tables.ancestors(thread_id, checkpoint_id, name, until=replay.head if replay else "")
        if not (replay and line and line[0].checkpoint_id == replay.head):
            replay = self._beginning(thread_id, line, name)
        if replay is None:
            return None
        writes = self._writes(thread_id, line[:-1], name)
        graph_id = next((each.graph_id for each in reversed(line) if each.graph_id), graph_id)
        if not (channel := self.shared_channel(graph_id, name)):
            return {"seed": [*replay.value], "writes": [write for step in writes for write in step]}
        self.forget(thread_id)
        _extend(replay, channel, line, writes)
        if len(replay.value) >= _WORTH_KEEPING:
            self._keep(thread_id, graph_id, name, replay)
        return replay.history_at(checkpoint_id)

    def _beginning(self, thread_id: str, line: Sequence[Ancestor], name: str) -> _Replay | None:
        """Starts from the oldest of a line, if that holds a list as its snapshot or has no parent."""
        if len(line) < 2:
            return None
        first = line[0].checkpoint_id
        address = {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": first}
        if not (saved := self._tables.saver.get_tuple({"configurable": address})):
            return None
        stored = saved.checkpoint["channel_values"].get(name, None if saved.parent_config else [])
        if not isinstance(seed := stored.value if isinstance(stored, DeltaSnapshot) else stored, list):
            return None
        return _Replay(first, seed, seed, counts={first: 0}, size=_size_of(seed))

    def _writes(self, thread_id: str, line: Sequence[Ancestor], name: str) -> list[list[PendingWrite]]:
        """Gives each checkpoint's writes, in the order in which LangGraph applies them."""
        steps: dict[str, list[PendingWrite]] = {each.checkpoint_id: [] for each in line}
        rows = self._tables.writes_between(thread_id, name, min(steps), max(steps))
        loads = self._tables.saver.serde.loads_typed
        for checkpoint_id, _, task_id, _, kind, data in sorted(
            rows, key=lambda row: writes_sort_key(*row[1:4])
        ):
            if checkpoint_id in steps:
                steps[checkpoint_id].append((task_id, name, loads((kind, bytes(data)))))
        return [*steps.values()]

    def _keep(self, thread_id: str, graph_id: str, name: str, replay: _Replay) -> None:
        """The newest entry stays whatever its size, since a run holds all of it anyway."""
        self._replays[thread_id] = graph_id, name, replay
        self._size += replay.size
        while self._size > self._max_bytes and len(self._replays) > 1:
            self.forget(next(iter(self._replays)))


def _extend(
    replay: _Replay,
    channel: DeltaChannel[Any],
    line: Sequence[Ancestor],
    writes: Sequence[list[PendingWrite]],
) -> None:
    new = [write for step in writes for write in step]
    (loaded := channel.from_checkpoint([*replay.value])).replay_writes(new)
    for checkpoint, step in zip(line[1:], writes, strict=True):
        replay.writes += step
        replay.counts[checkpoint.checkpoint_id] = len(replay.writes)
    replay.head, replay.value = line[-1].checkpoint_id, loaded.get()
    replay.size += sum(_size_of(value) for _, _, value in new)


def _size_of(value: Any) -> int:
    """Estimates the memory of a write, or of a list of messages."""
    if isinstance(value, list):
        return sum(map(_size_of, value))
    return _BYTES_PER_ITEM + sum(len(str(getattr(value, part, ""))) for part in ("content", "tool_calls"))
