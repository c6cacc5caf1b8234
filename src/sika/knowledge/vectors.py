"""Stores vectors in a byte for each dimension, and finds the nearest. Everything here blocks."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from sika.storage import search

_ROWS_AT_ONCE = 10_000
_MAX_CACHED_VECTORS = 2_000_000

_Key = tuple[str, str, int]  # a scope, a model and its dimensions


def packed(vector: Sequence[float]) -> bytes:
    values = np.asarray(vector)
    return bytes(np.round(values * 127 / (np.abs(values).max() or 1)).astype(np.int8))


def similarities(query: bytes, others: Sequence[bytes | None]) -> list[float]:
    """Return the cosine between a vector and each of the others, or 0 where there is none of its length."""
    alike = (other if other and len(other) == len(query) else bytes(len(query)) for other in others)
    rows = _matrix([query, *alike]).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1)
    return [*map(float, rows[1:] @ rows[0])]


def _matrix(vectors: Sequence[bytes]) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), -1)


def _signs(vectors: Sequence[bytes]) -> NDArray[np.uint64]:
    """Return each vector's signs as a column of 64-bit words."""
    bits = np.packbits(_matrix(vectors) > 0, axis=1)
    return np.ascontiguousarray(np.pad(bits, [(0, 0), (0, -bits.shape[1] % 8)]).view(np.uint64).T)


@dataclass(frozen=True)
class _Loaded:
    last_id: int
    passage_ids: NDArray[np.int64]
    signs: NDArray[np.uint64]


class NearestVectors:
    """Keeps only the sign of each dimension in memory: 48 bytes for a passage, with the default model.

    Counting the signs that differ is enough to pick candidates, whose whole vectors are then compared.
    """

    def __init__(self) -> None:
        self._cache: OrderedDict[_Key, _Loaded] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, db: Connection, scope: str, model: str, query: bytes, count: int) -> list[int]:
        key = scope, model, len(query)
        nearest = self._nearest(db, key, query, count)
        if search.existing(db, nearest) < 0.8 * len(nearest):  # Deleted passages are crowding others out.
            with self._lock:
                self._cache.pop(key, None)
            nearest = self._nearest(db, key, query, count)
        return nearest

    def _nearest(self, db: Connection, key: _Key, query: bytes, count: int) -> list[int]:
        wanted = _signs([query])
        loaded = self._up_to_date(db, key, empty=_Loaded(0, np.empty(0, np.int64), wanted[:, :0]))
        distances = np.bitwise_count(loaded.signs ^ wanted).sum(axis=0, dtype=np.uint16)
        chosen = np.argpartition(distances, count)[:count] if len(distances) > count else slice(None)
        return [*map(int, loaded.passage_ids[chosen])]

    def _up_to_date(self, db: Connection, key: _Key, empty: _Loaded) -> _Loaded:
        loaded = self._cache.get(key, empty)
        while rows := search.vectors_after(db, *key, loaded.last_id, _ROWS_AT_ONCE):
            numbers, passage_ids, vectors = zip(*rows, strict=True)
            signs = np.hstack([loaded.signs, _signs(vectors)])
            loaded = _Loaded(numbers[-1], np.append(loaded.passage_ids, passage_ids), signs)
        with self._lock:
            self._cache[key] = loaded
            self._cache.move_to_end(key)
            while sum(len(each.passage_ids) for each in self._cache.values()) > _MAX_CACHED_VECTORS:
                self._cache.popitem(last=False)
        return loaded
