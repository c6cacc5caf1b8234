"""What Sika does to a saver's tables that the saver cannot. Every method blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import ormsgpack
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol

from sika.storage.records import Fence

T = TypeVar("T")
Write = Callable[[], object]

CHECKPOINT_COLUMNS = "checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata"
WRITE_KEYS = "checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type"

# Only these checkpoints can gain writes in a run: the head, those of its subgraphs, and a fork's start.
_OPEN = "thread_id = ? AND (checkpoint_id >= ? OR checkpoint_id = ?)"
# The channel of a write which says that its checkpoint stands for an older one. Its task id is that one's id.
ALIAS = "__sika_alias_of__"
# Above LangGraph's limit on the steps between two snapshots. It ends a line that runs in a circle.
_MAX_DEPTH = 20_000


@dataclass(frozen=True)
class Heads:
    """The ids of a thread's newest checkpoints, or empty strings if it has none."""

    root: str  # or of the one that it stands for
    newest: str  # counting subgraphs


@dataclass(frozen=True)
class RestorePoint:
    """What it takes to put a thread's checkpoints back as they were."""

    heads: Heads
    forked_from: str
    pending_writes: Sequence[Sequence[Any]]

    def pack(self) -> bytes:
        return ormsgpack.packb([self.heads.root, self.heads.newest, self.forked_from, self.pending_writes])

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        root, newest, forked_from, pending_writes = ormsgpack.unpackb(data)
        return cls(Heads(root, newest), forked_from, pending_writes)


class Ancestor(NamedTuple):
    checkpoint_id: str
    graph_id: str | None  # if a run wrote it


class Statements:
    """Stands in for a cursor, so that a saver serializes a write now and we execute it later."""

    def __init__(self) -> None:
        self.noted: list[tuple[str, Sequence[Sequence[Any]]]] = []

    def execute(self, sql: str, row: Sequence[Any]) -> None:
        self.noted.append((sql, [row]))

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self.noted.append((sql, rows))


class CheckpointTables(ABC):
    """One connection. The SQL here is what both databases take, with `?` for a value."""

    saver: BaseCheckpointSaver[str]
    serde: SerializerProtocol  # as given to `use`; the saver's own may wrap it
    writes: ClassVar[str]
    # The columns of each table, after `thread_id`.
    columns: ClassVar[dict[str, str]]
    # From the metadata of the checkpoint `c`: its graph, and whether it lacks a snapshot of the channel `?`.
    graph_id: ClassVar[str]
    is_delta: ClassVar[str]

    @abstractmethod
    def attempt(self, work: Callable[[], T]) -> T:
        """Calls `work`, and raises UnavailableError for a fault of the connection."""

    @abstractmethod
    def require(self, fence: Fence) -> None:
        """Raises LostOwnershipError unless that attempt is the run's latest."""

    @abstractmethod
    def query(self, sql: str, *values: Any) -> list[Any]: ...

    @abstractmethod
    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def saver_onto(self, statements: Statements) -> BaseCheckpointSaver[str]:
        """Gives a saver that only notes its statements, and so does not block."""

    @abstractmethod
    def close(self) -> None: ...

    def use(self, serde: SerializerProtocol) -> None:
        self.serde = self.saver.serde = serde

    def execute_noted(self, statements: Statements) -> None:
        for sql, rows in statements.noted:
            self.execute_many(sql, rows)

    def heads(self, thread_id: str) -> Heads:
        newest = "SELECT coalesce(max(checkpoint_id), '') FROM checkpoints WHERE thread_id = ?"
        of_root = f"({newest} AND checkpoint_ns = '')"
        aliased = (
            f"SELECT task_id FROM {self.writes} WHERE thread_id = ? AND checkpoint_ns = '' "
            f"AND checkpoint_id = {of_root} AND channel = '{ALIAS}'"
        )
        all_three = f"SELECT {of_root}, ({newest} AND checkpoint_ns > ''), ({aliased})"
        ((root, of_subgraphs, original),) = self.query(all_three, *[thread_id] * 4)
        return Heads(original or root, max(root, of_subgraphs))

    def ancestors(self, thread_id: str, checkpoint_id: str, channel: str, *, until: str) -> list[Ancestor]:
        """Lists a root checkpoint and those before it, oldest first, as far as `until` or a snapshot.

        It unpacks none of them: LangGraph's metadata counts a channel's steps since its last snapshot.
        """
        columns = f"c.checkpoint_id, c.parent_checkpoint_id, {self.graph_id}, {self.is_delta}"
        is_root = "c.thread_id = ? AND c.checkpoint_ns = ''"
        line = f"""
            WITH RECURSIVE line (id, parent_id, graph_id, is_delta, depth) AS (
                SELECT {columns}, 0 FROM checkpoints c WHERE {is_root} AND c.checkpoint_id = ?
                UNION ALL
                SELECT {columns}, depth + 1 FROM line CROSS JOIN checkpoints c
                WHERE {is_root} AND c.checkpoint_id = line.parent_id
                AND line.is_delta AND line.id <> ? AND depth < {_MAX_DEPTH}
            )
            SELECT id, graph_id FROM line ORDER BY depth DESC
        """
        rows = self.query(line, channel, thread_id, checkpoint_id, channel, thread_id, until)
        return [Ancestor(*row) for row in rows]

    def writes_between(self, thread_id: str, channel: str, first: str, last: str) -> list[Any]:
        """Reads a channel's writes at the root: checkpoint, task's path and id, index, type and data."""
        data = self.columns[self.writes].rpartition(" ")[2]
        return self.query(
            f"SELECT checkpoint_id, task_path, task_id, idx, type, {data} FROM {self.writes} "
            "WHERE thread_id = ? AND checkpoint_ns = '' AND checkpoint_id BETWEEN ? AND ? AND channel = ?",
            *(thread_id, first, last, channel),
        )

    def current_point(self, thread_id: str, forked_from: str) -> RestorePoint:
        heads = self.heads(thread_id)
        if not heads.root:
            return RestorePoint(heads, forked_from, [])
        pending = f"SELECT {self.columns[self.writes]} FROM {self.writes} WHERE {_OPEN}"
        return RestorePoint(heads, forked_from, self.query(pending, thread_id, heads.root, forked_from))

    def noted_point(self, thread_id: str, run_id: str) -> RestorePoint | None:
        rows = self.query(
            "SELECT data FROM restore_points WHERE thread_id = ? AND run_id = ?", thread_id, run_id
        )
        return RestorePoint.unpack(rows[0][0]) if rows else None

    def note_point(self, thread_id: str, run_id: str, point: RestorePoint) -> None:
        self.query(
            "INSERT INTO restore_points VALUES (?, ?, ?) "
            "ON CONFLICT (thread_id) DO UPDATE SET run_id = excluded.run_id, data = excluded.data",
            *(thread_id, run_id, point.pack()),
        )

    def restore(self, thread_id: str, point: RestorePoint) -> None:
        self.query(
            "DELETE FROM checkpoints WHERE thread_id = ? AND checkpoint_id > ?", thread_id, point.heads.newest
        )
        self.query(f"DELETE FROM {self.writes} WHERE {_OPEN}", thread_id, point.heads.root, point.forked_from)
        self.put_back(thread_id, point.pending_writes)

    def forget_answers(self, thread_id: str, point: RestorePoint) -> None:
        answers = f"DELETE FROM {self.writes} WHERE {_OPEN} AND channel = '__resume__'"
        self.query(answers, thread_id, point.heads.root, point.forked_from)
        self.put_back(thread_id, [row for row in point.pending_writes if "__resume__" in row])

    def copy(self, source_id: str, target_id: str) -> None:
        for table, columns in self.columns.items():
            rows = f"SELECT ?, {columns} FROM {table} WHERE thread_id = ?"
            self.query(f"INSERT INTO {table} (thread_id, {columns}) {rows}", target_id, source_id)

    def cut_history(self, thread_id: str, head: str) -> None:
        """Removes every checkpoint, but not `head`'s writes and subgraphs, or a subgraph's own memory."""
        of_tasks = "checkpoint_ns LIKE ? AND checkpoint_id < ?"  # A namespace with a `:` is one task's.
        others = f"thread_id = ? AND (checkpoint_ns = '' AND checkpoint_id <> ? OR {of_tasks})"
        for table in ("checkpoints", self.writes):
            self.query(f"DELETE FROM {table} WHERE {others}", thread_id, head, "%:%", head)
        self.query("DELETE FROM checkpoints WHERE thread_id = ? AND checkpoint_id = ?", thread_id, head)
        self.query("DELETE FROM restore_points WHERE thread_id = ?", thread_id)

    def delete(self, thread_id: str) -> None:
        for table in (*self.columns, "restore_points"):
            self.query(f"DELETE FROM {table} WHERE thread_id = ?", thread_id)

    def put_back(self, thread_id: str, writes: Sequence[Sequence[Any]]) -> None:
        for row in writes:
            columns, marks = self.columns[self.writes], ", ?" * len(row)
            self.query(f"INSERT INTO {self.writes} (thread_id, {columns}) VALUES (?{marks})", thread_id, *row)
