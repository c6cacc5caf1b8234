"""The tools of one version of the config."""

from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool, tool

from sika.config.imports import blame, import_object
from sika.config.settings import ToolSettings
from sika.errors import SettingError


def load_tools(entries: Sequence[ToolSettings] | None) -> list[BaseTool]:
    return [_load(entry) for entry in entries or ()]


def _load(entry: ToolSettings) -> BaseTool:
    key = ("tools", entry.name)
    if entry.use is None:
        raise SettingError(key, "`use` is missing: name the tool as module:attribute")
    found: Any = import_object(entry.use, (*key, "use"))
    with blame(key, "cannot set the tool up"):
        if isinstance(found, type) and issubclass(found, BaseTool):
            found = found(**entry.arguments)
        elif entry.arguments:
            raise SettingError((*key, *entry.arguments), "only a tool class takes settings")
        if not (isinstance(found, BaseTool) or callable(found)):
            raise SettingError((*key, "use"), f"'{entry.use}' is not a tool, a tool class or a function")
        loaded: BaseTool = found if isinstance(found, BaseTool) else tool(found)
    return loaded.model_copy(update={"name": entry.name})
