"""What a client asks of a run, and how that is handed to the graph."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Durability, Send
from pydantic import BaseModel, ConfigDict, Field

from sika.config.settings import Settings
from sika.errors import InvalidInputError
from sika.runtime.graphs import GraphSource, thread_config
from sika.storage.checkpoints import Checkpointer
from sika.storage.records import Assistant, Json, Run, Thread, User

StreamMode = Literal["values", "messages-tuple", "updates", "checkpoints", "custom", "tasks", "debug"]
Breakpoints = list[str] | Literal["*"] | None

# A client cannot choose its identity or its thread, nor reach into LangGraph's own bookkeeping.
_RESERVED_PREFIXES = ("__", "langgraph_", "checkpoint_", "counters_since")
_RESERVED = {"thread_id", "run_id", "user_id", "assistant_id", "graph_id", "app_config"}
_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_JOINABLE: tuple[StreamMode, ...] = ("values", "messages-tuple", "updates", "custom")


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


class RunConfig(Strict):
    configurable: Json = {}
    metadata: Json = {}
    tags: list[str] = []
    recursion_limit: int | None = Field(default=None, ge=1)
    max_concurrency: int | None = Field(default=None, ge=1, le=10_000)
    run_name: str | None = None


class RunRequest(Strict):
    """Stored as the run's `kwargs`, so that a later attempt can do the same again."""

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

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls.model_validate(run.kwargs)

    @property
    def recorded_modes(self) -> set[StreamMode]:
        """Whoever joins a background run may want other modes than its creator named."""
        return {*self.stream_mode, *(_JOINABLE if self.background else ())}

    @property
    def resumes(self) -> bool:
        return self.command is not None and self.command.resume is not None

    @property
    def answered_ids(self) -> list[str]:
        """LangGraph takes an object whose keys all look like interrupt ids as an answer for each."""
        resume = self.command and self.command.resume
        return [*resume] if isinstance(resume, dict) and all(map(_INTERRUPT_ID.fullmatch, resume)) else []

    def on_top_of(self, assistant: Assistant) -> Self:
        """The run's own options win, wherever each of the two has put them."""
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

    def answering(self, source: GraphSource, thread: Thread) -> Self:
        if not (self.command and self.resumes) or self.checkpoint_id:
            return self
        resume = source.check_resume(self.command.resume, thread.open_interrupts)
        return self.model_copy(update={"command": self.command.model_copy(update={"resume": resume})})

    def check(self, source: GraphSource, settings: Settings) -> None:
        source.check_options(self.config.configurable | self.context)
        if (self.config.recursion_limit or 0) > settings.max_recursion_limit:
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
        known = source.graph().nodes
        for field, names in nodes.items():
            for name in names if isinstance(names, list) else ():
                if name not in known and name != "__end__":
                    raise InvalidInputError(field, f"the graph has no node '{name}'")

    def graph_input(self) -> Any:
        if (command := self.command) is None:
            return self.input
        goto = [to if isinstance(to, str) else Send(to.node, to.input) for to in command.targets]
        return Command(resume=command.resume, update=command.update, goto=goto)

    def graph_config(
        self, run: Run, user: User, checkpointer: Checkpointer, settings: Settings
    ) -> RunnableConfig:
        ours = {"run_id": run.run_id, "assistant_id": run.assistant_id, "graph_id": run.graph_id}
        config = thread_config(
            run.thread_id, checkpointer, langgraph_auth_user=user, user_id=user.user_id, **ours
        )
        config["configurable"] |= without_reserved(self.config.configurable)
        config["metadata"] = without_reserved(self.config.metadata | run.metadata) | ours
        config["tags"] = self.config.tags
        config["recursion_limit"] = self.config.recursion_limit or settings.max_recursion_limit
        if self.config.max_concurrency:
            config["max_concurrency"] = self.config.max_concurrency
        if self.config.run_name:
            config["run_name"] = self.config.run_name
        return config

    def graph_context(self, run: Run, settings: Settings) -> Json:
        ours = {
            "thread_id": run.thread_id,
            "run_id": run.run_id,
            "user_id": run.owner_id,
            "app_config": settings,
        }
        return without_reserved(self.context) | ours
