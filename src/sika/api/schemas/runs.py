"""Runs on the wire."""

from datetime import datetime
from typing import Annotated, Any, Literal

from langgraph.types import Durability
from pydantic import BaseModel, Field, field_validator

from sika.api.schemas.common import AnyListForm, Body, CheckpointAddress, Unsupported, shown, without_nulls
from sika.config.settings import MultitaskStrategy
from sika.errors import InvalidInputError
from sika.runtime.request import Breakpoints, RunCommand, RunConfig, RunRequest, StreamMode
from sika.storage import usage
from sika.storage.records import Json, Run, RunStatus, StopReason

StreamModes = Annotated[list[StreamMode], AnyListForm]
RunField = Literal[
    "run_id", "thread_id", "assistant_id", "status", "metadata", "kwargs", "multitask_strategy",
    "created_at", "updated_at", "stop_reason", "error",
]  # fmt: skip


class RunCreate(Body):
    assistant_id: str = Field(default="lead_agent", description="An assistant's id, or a graph's name.")
    input: Any = Field(default=None, examples=[{"messages": [{"role": "user", "content": "Hello"}]}])
    command: RunCommand | None = None
    config: RunConfig = Field(default_factory=RunConfig)
    context: Json = {}
    metadata: Json = {}
    checkpoint: CheckpointAddress = CheckpointAddress()
    checkpoint_id: str | None = None
    interrupt_before: Breakpoints = None
    interrupt_after: Breakpoints = None
    stream_mode: StreamModes = ["values"]
    stream_subgraphs: bool = False
    stream_resumable: bool = Field(default=True, description="Every stream can be resumed.")
    multitask_strategy: MultitaskStrategy | None = None
    if_not_exists: Literal["create", "reject"] = "reject"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] | None = None
    durability: Durability | None = None
    checkpoint_during: bool = True
    feedback_keys: list[str] = Field(default=[], description="A hint for tracers.")
    langsmith_tracer: Json = Field(default={}, description="A hint for tracers.")
    after_seconds: Unsupported = None
    strict_resume: Unsupported = None
    webhook: Unsupported = None

    @field_validator("config", "command", mode="before")
    @classmethod
    def _drop_inner_nulls(cls, value: Any) -> Any:
        return without_nulls(value)

    @property
    def assistant(self) -> str:
        """DeerFlow's clients name a custom agent in the options of `lead_agent`."""
        named = self.context.get("agent_name") or self.config.configurable.get("agent_name")
        return str(named) if named and self.assistant_id == "lead_agent" else self.assistant_id

    def request(self, *, background: bool = False) -> RunRequest:
        if self.checkpoint.checkpoint_ns:
            raise InvalidInputError(
                "checkpoint.checkpoint_ns", "a run starts from a checkpoint of the root graph"
            )
        checkpoint_id = (
            self.checkpoint_id
            or self.checkpoint.checkpoint_id
            or self.config.configurable.get("checkpoint_id")
        )
        return RunRequest(
            input=self.input,
            command=self.command,
            config=self.config,
            context=self.context,
            checkpoint_id=str(checkpoint_id) if checkpoint_id else None,
            interrupt_before=self.interrupt_before,
            interrupt_after=self.interrupt_after,
            durability=self.durability or ("async" if self.checkpoint_during else "exit"),
            stream_mode=self.stream_mode or ["values"],
            stream_subgraphs=self.stream_subgraphs,
            background=background,
        )


class RunOut(BaseModel):
    run_id: str
    thread_id: str
    assistant_id: str
    status: RunStatus
    stop_reason: StopReason | None
    error: Json | None
    attempt: int
    multitask_strategy: MultitaskStrategy
    metadata: Json
    kwargs: Json
    created_at: datetime
    updated_at: datetime
    llm_call_count: int
    total_tokens: int
    total_input_tokens: int
    total_output_tokens: int
    lead_agent_tokens: int
    subagent_tokens: int
    middleware_tokens: int


def token_totals(entries: list[Json]) -> dict[str, int]:
    sums = usage.total(entries)
    return {
        "llm_call_count": sums["calls"],
        "total_tokens": sums["total_tokens"],
        "total_input_tokens": sums["input_tokens"],
        "total_output_tokens": sums["output_tokens"],
    }


def tokens_by_caller(entries: list[Json]) -> dict[str, int]:
    return {
        name: usage.total(e for e in entries if e["caller"] == name)["total_tokens"] for name in usage.CALLERS
    }


def shown_run(run: Run) -> Json:
    by_caller = {f"{name}_tokens": tokens for name, tokens in tokens_by_caller(run.usage).items()}
    return shown(run, RunOut, **token_totals(run.usage), **by_caller)
