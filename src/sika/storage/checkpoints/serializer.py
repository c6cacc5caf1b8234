"""How values become the bytes of a checkpoint."""

from dataclasses import dataclass
from typing import Any

import zstandard
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

_ZSTD = "+zstd"
_WORTH_COMPRESSING = 256


@dataclass(frozen=True)
class Boxed:
    """Is stored as the value itself. It keeps a saver from treating a plain value in its own way."""

    value: Any


class Serializer(JsonPlusSerializer):
    def __init__(self) -> None:
        # Loading builds only LangGraph's list of safe types, and never unpickles.
        super().__init__(pickle_fallback=False, allowed_msgpack_modules=None)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return compressed(*super().dumps_typed(obj.value if isinstance(obj, Boxed) else obj))

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return super().loads_typed(decompressed(*data))


def compressed(kind: str, data: bytes) -> tuple[str, bytes]:
    return (kind + _ZSTD, zstandard.compress(data)) if len(data) > _WORTH_COMPRESSING else (kind, data)


def decompressed(kind: str, data: bytes) -> tuple[str, bytes]:
    return (kind.removesuffix(_ZSTD), zstandard.decompress(data)) if kind.endswith(_ZSTD) else (kind, data)
