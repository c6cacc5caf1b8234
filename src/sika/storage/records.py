"""Rows as the rest of Sika sees them, and the states that they can be in."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum, StrEnum
from typing import Any, Literal
from uuid import uuid4

Json = dict[str, Any]

SYSTEM_OWNER = "system"
# The user of `--no-auth` in a home that has no admin. The first admin takes this account over.
SOLE_USER = "default"
LEAD_GRAPH_ID = "lead_agent"
# Begins the id of everyone who is let in by the authenticator of a langgraph.json.
GUEST_PREFIX = "guest-"
MAX_TITLE_CHARS = 500
MAX_FACT_CHARS = 4000
# A run's `usage` has an entry for each model and caller, with these counts.
CALLERS = ("lead_agent", "subagent", "middleware")
COUNTS = (
    "calls", "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens",
    "estimated_calls",
)  # fmt: skip


def now() -> datetime:
    return datetime.now(UTC)


class RunStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCESS = "success"
    ERROR = "error"
    INTERRUPTED = "interrupted"
    TIMEOUT = "timeout"

    @property
    def is_active(self) -> bool:
        return self in TRANSITIONS


TRANSITIONS = {
    # A queued run that is cancelled ends without having started.
    RunStatus.PENDING: {RunStatus.RUNNING, RunStatus.INTERRUPTED, RunStatus.ERROR},
    RunStatus.RUNNING: {
        RunStatus.RUNNING,  # a new attempt, after a crash
        RunStatus.PENDING,  # suspended at shutdown
        RunStatus.SUCCESS,
        RunStatus.ERROR,
        RunStatus.INTERRUPTED,
        RunStatus.TIMEOUT,
    },
}


class StopReason(StrEnum):
    INTERRUPT = "interrupt"
    ROLLBACK = "rollback"
    SHUTDOWN = "shutdown"
    TIMEOUT = "timeout"
    LOST_OWNERSHIP = "lost_ownership"

    @property
    def by_user(self) -> bool:
        return self in (StopReason.INTERRUPT, StopReason.ROLLBACK)


class ThreadStatus(StrEnum):
    IDLE = "idle"
    BUSY = "busy"
    INTERRUPTED = "interrupted"
    ERROR = "error"


class Visibility(StrEnum):
    LISTED = "listed"
    TEMPORARY = "temporary"  # of a stateless run: reachable through that run alone, then swept
    DELETED = "deleted"  # gone for its owner, while its checkpoints and files are being removed


class TitleSource(IntEnum):
    """Who named a thread. A title gives way only to one from the same source or a later one."""

    STATE = 0
    MODEL = 1
    USER = 2


@dataclass(frozen=True, slots=True)
class User:
    user_id: str
    email: str
    is_admin: bool
    is_disabled: bool = False
    oauth_provider: str | None = None
    created_at: datetime = field(default_factory=now)


@dataclass(frozen=True, slots=True)
class Group:
    group_id: str
    name: str
    allowed: dict[str, list[str]]  # names or patterns, by kind; the group has no say on a kind that it lacks
    sign_on_values: list[str]  # Whoever signs on with one of these in their claim is a member.
    created_at: datetime = field(default_factory=now)


@dataclass(frozen=True, slots=True)
class Page:
    """Which rows of a search to give. By default, all."""

    sort_by: str
    descending: bool = False
    limit: int = 2**31 - 1
    offset: int = 0


class TokenKind(StrEnum):
    LOGIN = "login"
    PERSONAL = "personal"


@dataclass(frozen=True, slots=True)
class Token:
    token_id: str
    owner_id: str
    kind: TokenKind
    name: str
    created_at: datetime
    expires_at: datetime | None


@dataclass(frozen=True, slots=True)
class Assistant:
    assistant_id: str
    owner_id: str
    graph_id: str
    name: str
    description: str | None
    config: Json
    context: Json
    metadata: Json
    version: int
    created_at: datetime
    updated_at: datetime
    is_shared: bool = False


@dataclass(frozen=True, slots=True)
class Thread:
    thread_id: str
    owner_id: str
    metadata: Json
    visibility: Visibility = Visibility.LISTED
    status: ThreadStatus = ThreadStatus.IDLE
    graph_id: str | None = None
    paused: bool = False
    interrupts: Json = field(default_factory=dict)
    run_count: int = 0
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)
    title: str | None = None
    title_source: int = TitleSource.STATE
    state_updated_at: datetime = field(default_factory=now)
    ttl: Json | None = None
    expires_at: datetime | None = None
    # The one that the message index was made from, if known. A crash can leave the head elsewhere.
    indexed_checkpoint_id: str | None = None

    @property
    def is_temporary(self) -> bool:
        """Whether it stays out of search and memory: by the user's wish, or since it is not listed."""
        return self.visibility is not Visibility.LISTED or self.metadata.get("temporary") is True

    @property
    def open_interrupts(self) -> list[Json]:
        return [found for of_task in self.interrupts.values() for found in of_task]

    @property
    def open_interrupt_ids(self) -> list[str]:
        return [found["id"] for found in self.open_interrupts]


@dataclass(frozen=True, slots=True)
class Run:
    run_id: str
    thread_id: str
    owner_id: str  # whose thread it is on
    actor_id: str  # who started it
    assistant_id: str
    graph_id: str
    multitask_strategy: str
    metadata: Json
    kwargs: Json
    created_at: datetime
    updated_at: datetime
    position: int = 0
    status: RunStatus = RunStatus.PENDING
    attempt: int = 0
    stop_reason: StopReason | None = None
    error: Json | None = None
    checkpoint_id: str | None = None
    usage: list[Json] = field(default_factory=list)
    due_at: datetime | None = None  # Until then it has no place in its thread's queue.
    started_at: datetime | None = None
    ended_at: datetime | None = None
    cancel_reason: str | None = None
    actor_claims: Json | None = None  # of a guest
    is_unattended: bool = False  # Nobody is there to answer a question.
    # For input that had to wait for its turn: the ids of the interrupts that were open when it was sent.
    seen_interrupts: list[str] | None = None
    failed_after: str | None = None  # the id of the message that was the last when the run failed

    def was_sent_before(self, interrupt_ids: Iterable[str]) -> bool:
        """Whether one of these questions was asked only after the run's input had been sent."""
        return self.seen_interrupts is not None and not set(interrupt_ids) <= set(self.seen_interrupts)


@dataclass(frozen=True, slots=True)
class Fence:
    """Names the attempt that a write belongs to. The write is refused once a later attempt has begun."""

    run_id: str
    attempt: int


@dataclass(frozen=True, slots=True)
class Cron:
    cron_id: str
    owner_id: str
    actor_id: str  # who saved it last, and so starts its runs
    assistant_id: str
    thread_id: str | None
    schedule: str
    timezone: str
    payload: Json
    metadata: Json
    enabled: bool
    on_run_completed: str | None
    end_time: datetime | None
    next_run_date: datetime | None
    actor_claims: Json | None
    created_at: datetime
    updated_at: datetime
    last_error: str | None = None
    last_error_code: str | None = None
    last_error_params: Json | None = None
    last_run_id: str | None = None
    deliver_to: str | None = None  # the id of the actor's link to a chat app, which is sent each result
    delivery_error: Json | None = None  # the `code` and `message` of why the last result was not sent


@dataclass(frozen=True, slots=True)
class RunSummary:
    run_id: str
    thread_id: str
    status: RunStatus
    error: Json | None
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Job:
    """Work that follows a commit. It is deleted once it is done, or with its thread or its run."""

    job_id: str
    kind: str
    user_id: str  # whose turn it takes
    thread_id: str | None
    run_id: str | None
    payload: Json
    due_at: datetime = field(default_factory=now)
    attempts: int = 0


@dataclass(frozen=True, slots=True)
class MessageRow:
    thread_id: str
    owner_id: str
    seq: int
    run_id: str | None
    fingerprint: int
    message_id: str
    content: Json
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Share:
    share_id: str
    thread_id: str
    owner_id: str  # of the thread, as it is now
    title: str | None
    is_public: bool
    files: list[str]  # the paths of all that was copied for it
    created_at: datetime


@dataclass(frozen=True, slots=True)
class SharedMessage:
    """All that a link holds of a message."""

    id: str
    role: Literal["user", "assistant"]
    text: str
    attachments: list[str] = field(default_factory=list)  # the names of a user's files
    steps: list[str] = field(default_factory=list)  # the names of the tools that were used after the text
    files: list[str] = field(default_factory=list)  # the paths that were presented after those


@dataclass(frozen=True, slots=True)
class Branch:
    """One way in which a transcript went on after a message, as it stood when the thread last left it."""

    thread_id: str
    parent_id: str  # of the message before it, and empty at the start of the transcript
    message_id: str  # of its first message
    checkpoint_id: str
    messages: list[Json]  # the `id`, `run_id` and `created_at` of each, which the checkpoint lacks
    title: str | None = None
    title_source: int = TitleSource.STATE
    position: int = 0  # among the thread's branches, oldest first


@dataclass(frozen=True, slots=True)
class Feedback:
    feedback_id: str
    run_id: str
    thread_id: str
    owner_id: str
    message_id: str | None
    rating: int
    comment: str | None
    created_at: datetime


class BotState(StrEnum):
    DISABLED = "disabled"
    STARTING = "starting"
    RUNNING = "running"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class BotStatus:
    channel: str
    state: str = BotState.STARTING
    error: str | None = None
    bot_name: str | None = None
    restart_asked_at: datetime | None = None


def total_usage(entries: Iterable[Json]) -> dict[str, int]:
    listed = list(entries)
    sums = {key: sum(entry.get(key, 0) for entry in listed) for key in COUNTS}
    return sums | {"total_tokens": sums["input_tokens"] + sums["output_tokens"]}


def combined_usage(entries: Iterable[Json]) -> list[Json]:
    """Sums entries into one for each model, caller and currency."""
    by_source: dict[tuple[str, str, str], Json] = {}
    for entry in entries:
        source = entry["model"], entry["caller"], entry.get("currency", "")
        blank = dict.fromkeys(COUNTS, 0) | {"currency": source[2], "cost": 0}
        sums = by_source.setdefault(source, entry | blank)
        for key in (*COUNTS, "cost"):
            sums[key] += entry.get(key, 0)  # An entry from an earlier release has fewer.
    return list(by_source.values())


@dataclass(frozen=True, slots=True)
class Fact:
    content: str
    source: str  # a thread's id, `manual` or `import`
    category: str = "context"
    confidence: float = 1
    fact_id: str = field(default_factory=lambda: secrets.token_hex(4))  # short, since a model has to copy it
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)


@dataclass(frozen=True)
class Memory:
    facts: list[Fact]  # the latest first
    is_enabled: bool = True
    instructions: str = ""


Role = Literal["owner", "editor", "reader"]


@dataclass(frozen=True, slots=True)
class Project:
    """A project as one user sees it."""

    owner_id: str
    name: str
    instructions: str
    project_id: str = field(default_factory=lambda: str(uuid4()))
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)
    role: Role = "owner"


@dataclass(frozen=True, slots=True)
class Member:
    user_id: str
    email: str
    role: Role
