"""How values become the bytes of a checkpoint."""

from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from sika.storage.compression import Codec

_ZSTD = "+zstd"
_WORTH_COMPRESSING = 128
# The dictionary is part of the stored format: a change needs a new suffix, and this one has to stay readable.
_codec = Codec(
    b"\xabthread_data\x83\xaeworkspace_path\xb8/mnt/user-data/workspace\xacuploads_path"
    b"\xb6/mnt/user-data/uploads\xacoutputs_path\xb6/mnt/user-data/outputs"
    b"\xaechannel_values\xb0channel_versions\xadversions_seen\xa9__input__\x80\xa9__start__\x81\xa9__start__"
    b"\xa5model\x81\xafbranch:to:model\xa5tools\xa5title\xb0updated_channels\xa8messages"
    b"00000000000000000000000000000"
    b"\xbclangchain_core.messages.tool\xabToolMessage\xactool_call_id\xa8artifact\xc0\xa6status\xa7success"
    b"\xbdlangchain_core.messages.human\xacHumanMessage\x86\xa7content\xa4type\xa5human\xa4name\xc0\xa2id"
    b"\xbalangchain_core.messages.ai\xa9AIMessage\x89\xa7content\xb1additional_kwargs\x80\xb1response_metadata"
    b"\xaemodel_provider\xadfinish_reason\xa4stop\xb8normalized_finish_reason\xa4stop\xaamodel_name"
    b"\xa4type\xa2ai\xa4name\xc0\xa2id\xd9,lc_run--\xaatool_calls\x90\xb2invalid_tool_calls\x90"
    b"\xaeusage_metadata\x85\xacinput_tokens\xadoutput_tokens\xactotal_tokens"
    b"\xb3input_token_details\x80\xb4output_token_details\x80\xb3model_validate_json"
)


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
    if len(data) <= _WORTH_COMPRESSING:
        return kind, data
    return kind + _ZSTD, _codec.compress(data)


def decompressed(kind: str, data: bytes) -> tuple[str, bytes]:
    if not kind.endswith(_ZSTD):
        return kind, data
    return kind.removesuffix(_ZSTD), _codec.decompress(data)
