"""A server's tools, under names and schemas that every provider takes."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from langchain_core.tools import StructuredTool

from sika.storage.records import Json

_MAX_NAME = 64


@dataclass(frozen=True, eq=False)
class RemoteTool:
    name: str
    remote_name: str
    description: str
    parameters: Json


def plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def described(tools: Iterable[StructuredTool], prefix: str) -> dict[str, RemoteTool]:
    found: dict[str, RemoteTool] = {}
    for tool in tools:
        name = plain(wanted := prefix + tool.name)
        if not 0 < len(name) <= _MAX_NAME or name in found or not wanted.isascii():
            name = f"{name[: _MAX_NAME - 9]}_{hashlib.sha256(wanted.encode()).hexdigest()[:8]}"
        assert isinstance(tool.args_schema, dict)
        parameters = {"type": "object", "properties": {}} | tool.args_schema
        found[name] = RemoteTool(name, tool.name, tool.description, parameters)
    return found
