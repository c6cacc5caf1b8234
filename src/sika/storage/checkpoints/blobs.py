"""Keeps SQLite's checkpoints from repeating a large value that has not changed, such as a thread's summary.

LangGraph's saver for SQLite puts every value into every checkpoint. Here such a value goes into a table of
its own, once for its thread, and the checkpoint names it by its digest. The saver for PostgreSQL does much
the same by itself.
"""

import hashlib
import sqlite3
from dataclasses import dataclass
from typing import Any, cast

from langgraph.checkpoint.base import ChannelVersions, Checkpoint
from langgraph.checkpoint.serde.base import SerializerProtocol

# `checkpoint_id` is that of the first checkpoint which names the blob.
COLUMNS = "digest, checkpoint_id, type, blob"
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS blobs (thread_id TEXT, digest BLOB, checkpoint_id TEXT, type TEXT, "
    "blob BLOB, PRIMARY KEY (thread_id, digest))",
    "CREATE INDEX IF NOT EXISTS blobs_by_digest ON blobs (digest)",
)
INSERT = f"INSERT OR IGNORE INTO blobs (thread_id, {COLUMNS}) VALUES (?, ?, ?, ?, ?)"

# Ends the type of a checkpoint that names blobs, so that no value of a client's can pass for one.
_SUFFIX = "+blobs"
# A smaller value costs little more than its digest and its row.
_MIN_BYTES = 300


class _WithDigests(dict[str, Any]):
    """A checkpoint whose key `blobs` has the digests of the values that it lacks, by their channels."""


@dataclass(frozen=True)
class BlobSerializer:
    """Takes such values out of a checkpoint, and puts them back when it is loaded."""

    _inner: SerializerProtocol
    _connection: sqlite3.Connection

    def split(
        self, thread_id: str, checkpoint: Checkpoint, changed: ChannelVersions
    ) -> tuple[Checkpoint, list[tuple[Any, ...]]]:
        """Gives the checkpoint to store, and the rows for INSERT."""
        values, digests, rows = checkpoint["channel_values"], {}, []
        for name in values.keys() - changed.keys():
            kind, data = self._inner.dumps_typed(values[name])
            if len(data) >= _MIN_BYTES:
                digests[name] = hashlib.sha256(kind.encode() + data).digest()
                rows.append((thread_id, digests[name], checkpoint["id"], kind, data))
        if not rows:
            return checkpoint, rows
        rest = {name: value for name, value in values.items() if name not in digests}
        return cast(Checkpoint, _WithDigests(checkpoint, channel_values=rest, blobs=digests)), rows

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        if not isinstance(obj, _WithDigests):
            return self._inner.dumps_typed(obj)
        kind, data = self._inner.dumps_typed(dict(obj))
        return kind + _SUFFIX, data

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if not data[0].endswith(_SUFFIX):
            return self._inner.loads_typed(data)
        checkpoint = self._inner.loads_typed((data[0].removesuffix(_SUFFIX), data[1]))
        for name, digest in checkpoint.pop("blobs").items():
            # A copy of a thread has the same checkpoints, so they cannot say whose blobs they mean.
            row = self._connection.execute("SELECT type, blob FROM blobs WHERE digest = ? LIMIT 1", [digest])
            checkpoint["channel_values"][name] = self._inner.loads_typed(row.fetchone())
        return checkpoint
