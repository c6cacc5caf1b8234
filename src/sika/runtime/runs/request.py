"""What a client asks of a run, and the config and context that its graph gets from that."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from langchain_core.runnables import RunnableConfig
from langgraph.constants import END
from langgraph.pregel import Pregel
from langgraph.types import Command, Durability, Send
from pydantic import BaseModel, ConfigDict, Field

from sika.compat.langgraph import DEFAULT_RECURSION_LIMIT, RESUME_MAP_KEY, RESUMING_KEY
from sika.config.settings import MultitaskStrategy, Settings
from sika.errors import InvalidInputError
from sika.runtime.graphs import Graph, GraphSource
from sika.storage.metadata import require_small
from sika.storage.records import Assistant, Json, Run, Thread, Visibility

StreamMode = Literal[
    "values", "messages", "messages-tuple", "updates", "checkpoints", "custom", "tasks", "debug", "events",
    "tools", "lifecycle",
]  # fmt: skip
Breakpoints = list[str] | Literal["*"] | None

# A client cannot choose its identity or its thread, nor reach into LangGraph's own bookkeeping.
_RESERVED_PREFIXES = ("__", "langgraph_", "checkpoint_", "counters_since")
_RESERVED = {"thread_id", "run_id", "user_id", "assistant_id", "graph_id", "app_config"}
_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_JOINABLE: tuple[StreamMode, ...] = ("values", "messages", "messages-tuple", "updates", "custom")


def without_reserved(values: Mapping[str, Any]) -> Json:
    return {k: v for k, v in values.items() if k not in _RESERVED and not k.startswith(_RESERVED_PREFIXES)}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class SendTo(Strict):
    node: str
    input: Any = None


class RunCommand(Strict):
    resume: Any = None
    update: Any = None
    goto: list[str | SendTo] | str | SendTo | None = None

    @property
    def targets(self) -> list[str | SendTo]:
        return self.goto if isinstance(self.goto, list) else [self.goto] if self.goto else []

    def for_graph(self) -> Command[Any]:
        goto = [to if isinstance(to, str) else Send(to.node, to.input) for to in self.targets]
        # JSON has no tuples, in which an update may name a field twice.
        is_pairs = isinstance(self.update, list) and all(
            isinstance(p, list) and len(p) == 2 for p in self.update
        )
        return Command(
            resume=self.resume, update=[*map(tuple, self.update)] if is_pairs else self.update, goto=goto
        )


class RunConfig(Strict):
    configurable: Json = {}
    metadata: Json = {}
    tags: list[str] = []
    recursion_limit: int | None = Field(default=None, ge=1)
    max_concurrency: int | None = Field(default=None, ge=1, le=10_000)
    run_name: str | None = None


class RunRequest(Strict):
    """What a run is to do. It is stored as the run's `kwargs`, so that a later attempt does the same."""

    input: Any = None
    command: RunCommand | None = None
    config: RunConfig = Field(default_factory=RunConfig)
    context: Json = {}
    checkpoint_id: str | None = None
    interrupt_before: Breakpoints = None
    interrupt_after: Breakpoints = None
    durability: Durability = "async"
    stream_mode: list[StreamMode]
    stream_subgraphs: bool = False
    background: bool = False
    thread_scoped: bool = False  # It was started through the thread-scoped protocol.
    webhook: str | None = None

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls.model_validate(run.kwargs)

    @property
    def recorded_modes(self) -> set[StreamMode]:
        """The modes that go into the log. Whoever joins a background run may want more than it named."""
        modes = {*self.stream_mode, *(_JOINABLE if self.background else ())}
        # These two are views of the same events.
        return modes | {"messages", "messages-tuple"} if modes & {"messages", "messages-tuple"} else modes

    @property
    def resumes(self) -> bool:
        return self.command is not None and self.command.resume is not None

    @property
    def answered_ids(self) -> list[str]:
        """The interrupts that are answered by id. LangGraph goes by whether all keys look like such ids."""
        resume = self.command and self.command.resume
        return [*resume] if isinstance(resume, dict) and all(map(_INTERRUPT_ID.fullmatch, resume)) else []

    def on_top_of(self, assistant: Assistant) -> Self:
        """Adds the assistant's options. The run's own win, wherever each of the two has put them."""
        if not (assistant.config or assistant.context):
            return self
        stored, own = (
            RunConfig.model_validate(assistant.config),
            self.config.model_dump(exclude_defaults=True),
        )
        named = self.config.configurable.keys() | self.context.keys()
        merged = {
            "configurable": {k: v for k, v in stored.configurable.items() if k not in named}
            | self.config.configurable,
            "metadata": stored.metadata | self.config.metadata,
            "tags": [*dict.fromkeys([*stored.tags, *self.config.tags])],
        }
        context = {k: v for k, v in assistant.context.items() if k not in named} | self.context
        return self.model_copy(update={"config": stored.model_copy(update=own | merged), "context": context})

    @property
    def has_resuming_parent(self) -> bool:
        return self.config.configurable.get(RESUMING_KEY) is True and self.command is None

    def following_parent(self, thread: Thread) -> Self:
        """Turns the request of a RemoteGraph whose parent resumes into a resume.

        Such a client sends its first input again, with any answers in its config.
        """
        if not thread.paused:
            return self
        given = self.config.configurable.get(RESUME_MAP_KEY)
        asked = {found["id"] for found in thread.open_interrupts}
        answers = {key: given[key] for key in asked & given.keys()} if isinstance(given, dict) else {}
        return self.model_copy(
            update={"input": None, "command": RunCommand(resume=answers) if answers else None}
        )

    def with_checked_answer(self, source: GraphSource, thread: Thread) -> Self:
        if not (self.command and self.resumes) or self.checkpoint_id:
            return self
        resume = source.check_resume(self.command.resume, thread.open_interrupts)
        return self.model_copy(update={"command": self.command.model_copy(update={"resume": resume})})

    def check(self, source: GraphSource, settings: Settings) -> None:
        """Raises InvalidInputError for what the graph or the server's limits rule out."""
        source.check_options(self.config.configurable | self.context)
        require_small(self.config.metadata, field="config.metadata")
        # A RemoteGraph passes on its parent's limit, which is LangGraph's default if nobody chose one.
        asked = self.config.recursion_limit or 0
        if asked > settings.max_recursion_limit and asked != DEFAULT_RECURSION_LIMIT:
            raise InvalidInputError("config.recursion_limit", f"the limit is {settings.max_recursion_limit}")
        if self.input is not None:
            source.check_update(self.input, "input")
        nodes = {"interrupt_before": self.interrupt_before, "interrupt_after": self.interrupt_after}
        if command := self.command:
            if self.input is not None:
                raise InvalidInputError("command", "send `input` or `command`, not both")
            if command.resume == {} or (
                command.resume is None and command.update is None and not command.targets
            ):
                raise InvalidInputError("command", "give `resume`, `update` or `goto`")
            if command.update is not None:
                source.check_update(command.update, "command.update")
            nodes["command.goto"] = [to if isinstance(to, str) else to.node for to in command.targets]
        if isinstance(graph := source.graph(), Pregel):
            _require_nodes(graph, nodes)

    def graph_input(self) -> Any:
        return self.command.for_graph() if self.command else self.input


def _require_nodes(graph: Graph, named: Mapping[str, Breakpoints]) -> None:
    for field, names in named.items():
        for name in names if isinstance(names, list) else ():
            if name not in graph.nodes and name != END:
                raise InvalidInputError(field, f"the graph has no node '{name}'")


class RunSpec(Strict):
    """All that a front end says in order to start a run."""

    thread_id: str
    assistant_id: str
    request: RunRequest
    metadata: Json = {}
    strategy: MultitaskStrategy | None = None
    create_as: Visibility | None = None  # for a thread that does not exist
    after_seconds: float = 0
    is_unattended: bool = False  # Nobody is there to answer a question.
    idempotency_key: str | None = None  # A second request with it gives the run of the first.


def config_of(request: RunRequest, run: Run, base: RunnableConfig, settings: Settings) -> RunnableConfig:
    """Adds a run's own options to `base`, which is what any call on its thread gets."""
    ours = {"run_id": run.run_id, "assistant_id": run.assistant_id, "graph_id": run.graph_id}
    limit = settings.max_recursion_limit
    config: RunnableConfig = {
        "configurable": without_reserved(request.config.configurable) | base["configurable"] | ours,
        "metadata": without_reserved(request.config.metadata | run.metadata) | ours,
        "tags": request.config.tags,
        "recursion_limit": min(request.config.recursion_limit or limit, limit),
    }
    if request.config.max_concurrency:
        config["max_concurrency"] = request.config.max_concurrency
    if request.config.run_name:
        config["run_name"] = request.config.run_name
    return config


def context_of(request: RunRequest, run: Run, settings: Settings) -> Json:
    ours = {
        "thread_id": run.thread_id,
        "run_id": run.run_id,
        "user_id": run.actor_id,
        "app_config": settings,
    }
    return without_reserved(request.context) | ours


def fitted_context(schema: Any, config: RunnableConfig, context: Json) -> Json:
    """Fits a context to a graph's schema. A class takes only its fields, also from `configurable`."""
    if dataclasses.is_dataclass(schema):
        names = {field.name for field in dataclasses.fields(schema)}
    elif isinstance(schema, type) and issubclass(schema, BaseModel):
        names = {field.alias or name for name, field in schema.model_fields.items()}
    else:
        return (without_reserved(config["configurable"]) if schema else {}) | context
    return {name: value for name, value in (config["configurable"] | context).items() if name in names}
