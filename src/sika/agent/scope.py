"""Whose run this is and what it asked for, from inside a node, a middleware or a tool."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from langgraph.config import get_config
from langgraph.runtime import get_runtime

from sika.workspace.files import ThreadFiles
from sika.workspace.workspaces import Workspaces

# Stands in for the user and the thread when the graph runs with no server.
_NOBODY = "default"


def run_options() -> Mapping[str, Any]:
    """A client may put options in `context` or in `config.configurable`."""
    return ChainMap(get_runtime().context or {}, get_config().get("configurable", {}))


def run_owner() -> tuple[str, str]:
    """The ids of the user and the thread."""
    options = run_options()
    return str(options.get("user_id") or _NOBODY), str(options.get("thread_id") or _NOBODY)


def thread_files(workspaces: Workspaces) -> ThreadFiles:
    return workspaces.of(*run_owner())
