"""What a run may ask of the lead agent, in `context` or `config.configurable`. Assistants store the same.

Whose run this is and what it asked for, from inside a node, a middleware or a tool.
"""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from langgraph.config import get_config
from langgraph.runtime import get_runtime
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sika.errors import InvalidInputError, spell_key
from sika.storage.checkpoints import Checkpointer
from sika.storage.records import STEP_UPDATE_KEY, Fence
from sika.workspace.files import ThreadFiles
from sika.workspace.workspaces import Workspaces


class Sampling(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1, le=10**7)


class RunOptions(BaseModel):
    model_config = ConfigDict(strict=True)

    model_name: str | None = None
    thinking_enabled: bool | None = None
    reasoning_effort: str | None = None
    model_settings: Sampling | None = None
    soul: str | None = Field(default=None, max_length=100_000, description="Added to the system prompt.")
    tool_groups: list[str] | None = Field(default=None, max_length=200, description="Null for all.")
    skills: list[str] | None = Field(default=None, max_length=1000, description="Null for all.")
    is_plan_mode: bool | None = None
    subagent_enabled: bool | None = None
    max_concurrent_subagents: int | None = Field(default=None, ge=1)
    max_total_subagents: int | None = Field(default=None, ge=1)


def check_types(options: Mapping[str, Any]) -> None:
    try:
        RunOptions.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInputError(spell_key(first["loc"]), first["msg"]) from None


# Stands in for the user and the thread when the graph runs with no server.
_NOBODY = "default"


def run_options() -> Mapping[str, Any]:
    """A client may put options in `context` or in `config.configurable`."""
    return ChainMap(get_runtime().context or {}, get_config().get("configurable", {}))


def run_owner() -> tuple[str, str]:
    """The ids of the user and the thread."""
    options = run_options()
    return str(options.get("user_id") or _NOBODY), str(options.get("thread_id") or _NOBODY)


def run_checkpointer() -> Checkpointer:
    """The saver of this attempt at the run. Only a run on a server has one."""
    checkpointer: Checkpointer = get_config()["configurable"]["__pregel_checkpointer"]
    return checkpointer


def run_fence() -> Fence:
    fence = run_checkpointer().fence
    assert fence
    return fence


def keep_if_cut_short(update: Mapping[str, Any]) -> None:
    """Have the server store `update` if this step is stopped, or fails after text has streamed.

    LangGraph drops all that such a step wrote, though the model has been sent its request by then.
    """
    configurable = get_config()["configurable"]
    is_subagent = "|" in configurable.get("checkpoint_ns", "")
    if (kept := configurable.get(STEP_UPDATE_KEY)) is not None and not is_subagent:
        kept.clear()
        kept.update(update)


def thread_files(workspaces: Workspaces) -> ThreadFiles:
    return workspaces.of(*run_owner())
