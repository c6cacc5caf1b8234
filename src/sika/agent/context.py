"""The run context: whose run this is and what it asked for, as seen from a node, a middleware or a tool."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import get_runtime
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sika.auth.permissions import Permissions
from sika.compat.langgraph import CHECKPOINTER_KEY
from sika.errors import ForbiddenError, InvalidInputError, RunError, spell_key
from sika.extensions.skills.personal import RunSkills
from sika.models.catalog import ModelCatalog, ModelChoice
from sika.runtime.graphs import RUN_KEY
from sika.storage.checkpoints import Checkpointer
from sika.storage.records import Fence, Json, Memory, Project, Run
from sika.storage.skills import Switch
from sika.workspace.files import ThreadFiles
from sika.workspace.workspaces import Workspaces

# In a run's `configurable`: the update that is to be stored even if the current step is cut short.
STEP_UPDATE_KEY = "__sika_step_update"
# Stands in for the user and the thread when the graph runs with no server.
_NOBODY = "default"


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

    def choose(self, models: ModelCatalog) -> ModelChoice:
        try:
            name = permissions().model(self.model_name, models.names)
        except ForbiddenError as error:
            raise RunError(str(error), error.code) from None
        return models.choose(vars(self) | {"model_name": name})


@dataclass(frozen=True)
class RunContext:
    options: RunOptions  # from `context` or `config.configurable`, which is what assistants store too
    thread_id: str
    owner_id: str  # Files are the thread's, and lie under its owner.
    actor_id: str  # Budgets and credentials are those of who started the run.
    namespace: str  # of the sub-agent, and empty for the lead agent
    task_id: str  # of the lead agent's task in which this runs
    # With no server, these are None.
    run: Run | None
    checkpointer: Checkpointer | None
    step_update: Json | None

    @property
    def fence(self) -> Fence:
        assert self.run
        return Fence(self.run.run_id, self.run.attempt)

    def keep_if_cut_short(self, update: Json) -> None:
        """Has the server store `update` if this step is stopped, or fails after text has streamed.

        LangGraph drops all that such a step wrote, though the model has been sent its request by then.
        """
        if self.step_update is not None and not self.namespace:
            self.step_update.clear()
            self.step_update.update(update)


@dataclass(frozen=True)
class Knowledge:
    """What a step may draw on beside its thread. It is read anew for each call of the model or of a tool."""

    project: Project | None = None
    is_private: bool = False  # whether only the actor can read the thread
    memory: Memory | None = None  # None where it may be neither read nor written
    skill_switches: Sequence[Switch] | None = None  # None where the actor has only the server's skills


KNOWLEDGE = ContextVar[Knowledge]("sika_knowledge")


def knowledge() -> Knowledge:
    return KNOWLEDGE.get(Knowledge())


PERMISSIONS = ContextVar[Permissions]("sika_permissions")


def permissions() -> Permissions:
    """What the run's actor may use. It is read anew for each call of the model or of a tool."""
    return PERMISSIONS.get(Permissions())


# None where the actor has only the server's skills. It is read anew for each call of the model or of a tool.
RUN_SKILLS = ContextVar[RunSkills | None]("sika_run_skills")


_LAST_READ = ContextVar[tuple[RunnableConfig, RunContext] | None]("sika_run_context", default=None)


def run_context() -> RunContext:
    """Reads the context of the run that the caller is part of. A step asks dozens of times, so it is kept."""
    config, last = get_config(), _LAST_READ.get()
    if last is None or last[0] is not config:
        _LAST_READ.set(last := (config, _context_in(config)))
    return last[1]


def _context_in(config: RunnableConfig) -> RunContext:
    configurable = config.get("configurable", {})
    given, run = configurable | dict(get_runtime().context or {}), configurable.get(RUN_KEY)
    actor_id = str(given.get("user_id") or _NOBODY)
    tasks = configurable.get("checkpoint_ns", "")  # such as "tools:ID|model:ID"
    return RunContext(
        options=parse_options(given, strict=False),
        thread_id=str(given.get("thread_id") or _NOBODY),
        owner_id=run.owner_id if run else actor_id,
        actor_id=actor_id,
        namespace=tasks.rpartition("|")[0],
        task_id=tasks.partition("|")[0].partition(":")[2],
        run=run,
        checkpointer=configurable[CHECKPOINTER_KEY] if run else None,
        step_update=configurable.get(STEP_UPDATE_KEY),
    )


def thread_files(workspaces: Workspaces) -> ThreadFiles:
    context, project = run_context(), knowledge().project
    of_project = workspaces.of_project(project.owner_id, project.project_id) if project else None
    skills = RUN_SKILLS.get(None)
    return workspaces.of(context.owner_id, context.thread_id, of_project, skills.tree if skills else None)


def parse_options(options: Mapping[str, Any], *, strict: bool = True) -> RunOptions:
    try:
        return RunOptions.model_validate(options, strict=strict)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInputError(spell_key(first["loc"]), first["msg"]) from None
