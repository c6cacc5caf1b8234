"""Compresses what is stored, with zstd."""

import threading
from typing import Any

import orjson
import zstandard
from sqlalchemy import Dialect, LargeBinary, TypeDecorator


class Codec(threading.local):
    """Compresses with a dictionary of what most values hold, which a small one cannot learn from itself.

    Setting zstd up costs more than a small value does, and no two OS threads may share the result.
    """

    def __init__(self, dictionary: bytes) -> None:
        known = zstandard.ZstdCompressionDict(dictionary, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
        self.compress = zstandard.ZstdCompressor(dict_data=known).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=known).decompress


# The dictionary is part of the stored format, and cannot be changed.
_of_messages = Codec(
    b'"type":"tool","name":"tool_call_id":"call_","artifact":null,"status":"success"}'
    b'"tool_calls":[{"name":"","args":{"description":"path":"/mnt/user-data/"},"type":"tool_call"}]'
    b'{"content":"","additional_kwargs":{},"response_metadata":{},"type":"human","name":null,"id":"'
    b'"response_metadata":{"model_provider":"openai","finish_reason":"stop","model_name":"'
    b'"normalized_finish_reason":"stop"},"type":"ai","name":null,"id":"lc_'
    b'","tool_calls":[],"invalid_tool_calls":[],"usage_metadata":{"input_tokens":,"output_tokens":'
    b',"total_tokens":,"input_token_details":{},"output_token_details":{}}}'
)


class CompressedMessage(TypeDecorator[Any]):
    """A column for a message as JSON. It also reads plain JSON, which is what 0.1.0 stored."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> bytes:
        return _of_messages.compress(orjson.dumps(value))

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        is_compressed = isinstance(value, bytes) and value.startswith(zstandard.FRAME_HEADER)
        return orjson.loads(_of_messages.decompress(value) if is_compressed else value)
