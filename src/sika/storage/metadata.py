"""The bound on the metadata of threads, runs, assistants and crons. A search reads that of every row."""

import orjson

from sika.errors import InvalidInputError
from sika.storage.records import Json

MAX_BYTES = 64 * 1024


def require_small(metadata: Json, before: Json | None = None, field: str = "metadata") -> None:
    """Raises if metadata is too large. What was stored before there was a bound may stay, but not grow."""
    size = _size_of(metadata)
    if size > MAX_BYTES and size > _size_of(before or {}):
        problem = f"it would be {size} bytes of JSON, and the limit is {MAX_BYTES}"
        raise InvalidInputError(field, problem).coded("metadata_too_large", limit=MAX_BYTES)


def _size_of(metadata: Json) -> int:
    return len(orjson.dumps(metadata))
