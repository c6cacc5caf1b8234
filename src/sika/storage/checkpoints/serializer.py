"""How values become the bytes of a checkpoint."""

from typing import Any

import zstandard
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

_ZSTD = "+zstd"
_WORTH_COMPRESSING = 256


class Serializer(JsonPlusSerializer):
    def __init__(self) -> None:
        # Loading builds only LangGraph's list of safe types, and never unpickles.
        super().__init__(pickle_fallback=False, allowed_msgpack_modules=None)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        kind, data = super().dumps_typed(obj)
        return (kind + _ZSTD, zstandard.compress(data)) if len(data) > _WORTH_COMPRESSING else (kind, data)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = data
        if kind.endswith(_ZSTD):
            data = kind.removesuffix(_ZSTD), zstandard.decompress(content)
        return super().loads_typed(data)
