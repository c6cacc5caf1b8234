"""Runs on the wire."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import uuid4

from langgraph.types import Durability
from pydantic import BaseModel, BeforeValidator, Field, model_validator
from pydantic.alias_generators import to_snake

from sika.api.dependencies import THREAD_ID_PATTERN
from sika.api.schemas.common import (
    MAX_PAGE,
    AnyListForm,
    Body,
    CheckpointAddress,
    Config,
    Options,
    shown,
    without_nulls,
)
from sika.config.settings import MultitaskStrategy
from sika.errors import InvalidInputError
from sika.models.prices import BILLION, costs_of
from sika.runtime.runs.request import Breakpoints, RunCommand, RunConfig, RunRequest, RunSpec, StreamMode
from sika.storage.records import CALLERS, Json, Run, RunStatus, StopReason, Visibility, total_usage

MAX_DELAY_SECONDS = 366 * 86_400

StreamModes = Annotated[list[StreamMode], AnyListForm]
RunField = Literal[
    "run_id", "thread_id", "assistant_id", "status", "metadata", "kwargs", "multitask_strategy",
    "created_at", "updated_at", "stop_reason", "cancel_reason", "error",
]  # fmt: skip


class RunSettings(Body):
    """What a run and a cron have in common."""

    assistant_id: str = Field(
        default="lead_agent", description="An assistant's id or name, or a graph's name."
    )
    input: Any = Field(default=None, examples=[{"messages": [{"role": "user", "content": "Hello"}]}])
    config: Config = Field(default_factory=RunConfig)
    context: Options = {}
    metadata: Options = {}
    interrupt_before: Breakpoints = None
    interrupt_after: Breakpoints = None
    stream_mode: StreamModes = ["values"]
    stream_subgraphs: bool = False
    stream_resumable: bool = Field(default=True, description="Every stream can be resumed.")
    multitask_strategy: MultitaskStrategy | None = None
    durability: Durability | None = None
    checkpoint_during: bool = True
    webhook: str | None = Field(
        default=None, max_length=2000, description="Is sent the run once it has ended."
    )

    @property
    def assistant(self) -> str:
        """The assistant to run. DeerFlow's clients name a custom agent in the options of `lead_agent`."""
        named = self.context.get("agent_name") or self.config.configurable.get("agent_name")
        return str(named) if named and self.assistant_id == "lead_agent" else self.assistant_id

    def request(self, **more: Any) -> RunRequest:
        return RunRequest(
            # Front ends such as agent-chat-ui send an empty input with each command.
            input=None if more.get("command") and self.input == {} else self.input,
            config=self.config,
            context=self.context,
            interrupt_before=self.interrupt_before,
            interrupt_after=self.interrupt_after,
            durability=self.durability or ("async" if self.checkpoint_during else "exit"),
            stream_mode=self.stream_mode or ["values"],
            stream_subgraphs=self.stream_subgraphs,
            webhook=self.webhook,
            **more,
        )


class RunCreate(RunSettings):
    command: Annotated[RunCommand, BeforeValidator(without_nulls)] | None = None
    checkpoint: CheckpointAddress = CheckpointAddress()
    checkpoint_id: str | None = None
    if_not_exists: Literal["create", "reject"] = "reject"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] | None = None
    after_seconds: float = Field(default=0, ge=0, le=MAX_DELAY_SECONDS)
    strict_resume: bool = Field(default=True, description="An answer to no open interrupt is always refused.")
    feedback_keys: list[str] = Field(default=[], description="A hint for tracers.")
    langsmith_tracer: Json = Field(default={}, description="A hint for tracers.")

    def spec(self, thread_id: str | None, key: str | None = None, **more: Any) -> RunSpec:
        """Describes the run. With no thread, it gets one of its own."""
        create_as: Visibility | None
        if thread_id is None:
            create_as = Visibility.LISTED if self.on_completion == "keep" else Visibility.TEMPORARY
        elif self.on_completion == "delete":
            raise InvalidInputError("on_completion", "only a run without a thread deletes its thread")
        else:
            create_as = Visibility.LISTED if self.if_not_exists == "create" else None
        if more.get("background") and self.on_disconnect == "cancel":
            raise InvalidInputError("on_disconnect", "a background run has no connection to lose")
        return RunSpec(
            thread_id=thread_id or str(uuid4()),
            assistant_id=self.assistant,
            request=self.request(command=self.command, checkpoint_id=self._start(), **more),
            metadata=self.metadata,
            strategy=self.multitask_strategy,
            create_as=create_as,
            after_seconds=self.after_seconds,
            idempotency_key=key,
        )

    def _start(self) -> str | None:
        if self.checkpoint.checkpoint_ns:
            raise InvalidInputError(
                "checkpoint.checkpoint_ns", "a run starts from a checkpoint of the root graph"
            )
        named = (
            self.checkpoint_id
            or self.checkpoint.checkpoint_id
            or self.config.configurable.get("checkpoint_id")
        )
        return str(named) if named else None


class BatchedRun(RunCreate):
    thread_id: str | None = Field(default=None, pattern=THREAD_ID_PATTERN)

    @model_validator(mode="before")
    @classmethod
    def _from_camel_case(cls, data: Any) -> Any:
        """The JS SDK leaves the keys of a batch as its caller wrote them."""
        return {to_snake(key): value for key, value in data.items()} if isinstance(data, dict) else data


class RunsToCancel(Body):
    thread_id: str | None = None
    run_ids: list[str] | None = Field(default=None, max_length=MAX_PAGE)
    status: Literal["pending", "running", "all"] | None = None


class TokenTotals(BaseModel):
    llm_call_count: int
    total_tokens: int
    total_input_tokens: int
    total_output_tokens: int
    total_cached_tokens: int
    total_cache_write_tokens: int
    total_reasoning_tokens: int
    estimated_call_count: int
    costs: dict[str, float] = Field(description="By currency. Calls with no known price are not in it.")
    unpriced_call_count: int


class RunOut(TokenTotals):
    run_id: str
    thread_id: str
    assistant_id: str
    owner_id: str = Field(description="The user whose thread it is on.")
    actor_id: str = Field(description="The user who started it.")
    status: RunStatus
    stop_reason: StopReason | None
    cancel_reason: str | None
    error: Json | None
    attempt: int
    multitask_strategy: MultitaskStrategy
    metadata: Json
    kwargs: Json
    created_at: datetime
    updated_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    lead_agent_tokens: int
    subagent_tokens: int
    middleware_tokens: int


def token_totals(entries: list[Json]) -> Json:
    sums = total_usage(entries)
    return {
        "llm_call_count": sums["calls"],
        "estimated_call_count": sums["estimated_calls"],
        "costs": {currency: cost / BILLION for currency, cost in costs_of(entries).items()},
        "unpriced_call_count": sum(entry["calls"] for entry in entries if not entry.get("currency")),
        "total_tokens": sums["total_tokens"],
        **{
            f"total_{kind}_tokens": sums[f"{kind}_tokens"]
            for kind in ("input", "output", "cached", "cache_write", "reasoning")
        },
    }


def tokens_by_caller(entries: list[Json]) -> dict[str, int]:
    return {name: total_usage(e for e in entries if e["caller"] == name)["total_tokens"] for name in CALLERS}


def shown_run(run: Run) -> Json:
    by_caller = {f"{name}_tokens": tokens for name, tokens in tokens_by_caller(run.usage).items()}
    why = run.cancel_reason or (run.stop_reason if run.stop_reason and run.stop_reason.by_user else None)
    return shown(run, RunOut, cancel_reason=why, **token_totals(run.usage), **by_caller)
