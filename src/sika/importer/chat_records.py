"""Reads one of DeerFlow's chats, and makes the records that Sika keeps of one."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from langchain_core.messages import AnyMessage
from pydantic import BaseModel, Field

from sika.agent.state import check_update
from sika.errors import InvalidInputError
from sika.importer import checkpoints, files
from sika.importer.agents import assistant_id_of
from sika.importer.checkpoints import Checkpoint
from sika.importer.context import Context
from sika.importer.fields import JsonColumn, Text, Time, derived_id, is_uuid, storable
from sika.importer.messages import Turn, is_leaked_title, turns_of
from sika.importer.report import LeftOutError
from sika.importer.source import DEFAULT_USER, NO_USER
from sika.storage.records import (
    LEAD_GRAPH_ID,
    MAX_TITLE_CHARS,
    Json,
    Run,
    RunStatus,
    StopReason,
    Thread,
    TitleSource,
    now,
)

MARK = {"imported_from": "deerflow"}
# Keys of a thread's metadata by which Sika would act.
_RESERVED = ("project_id", "temporary", "cron_id")
_MAX_METADATA_CHARS = 8000


class ThreadRow(BaseModel):
    thread_id: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    user_id: str | None = None
    assistant_id: str | None = None
    display_name: Text | None = None
    metadata_json: JsonColumn = {}
    created_at: Time = None
    updated_at: Time = None


class _RunRow(BaseModel):
    status: object = "success"
    model_name: object = None
    created_at: Time = None
    updated_at: Time = None


class _Rating(BaseModel):
    run_id: str | None
    rating: object
    comment: Text | None = None
    created_at: Time = None


@dataclass(frozen=True)
class Chat:
    """A chat as it is to be stored."""

    thread: Thread
    turns: list[Turn]
    runs: list[Run]  # one for each turn
    values: Json  # the state after the last turn, but for the messages
    ratings: list[_Rating]
    files: files.Tree
    version: str  # the time of DeerFlow's newest checkpoint, if it has one

    @property
    def messages(self) -> list[AnyMessage]:
        return [message for turn in self.turns for message in turn.messages]


def read_chat(context: Context, row: ThreadRow, head: Checkpoint | None, notes: list[str]) -> Chat:
    source, user = context.source, row.user_id or DEFAULT_USER
    owner_id = context.owner_of(user)
    stored = checkpoints.messages_at(source.checkpoints, row.thread_id, head, notes) if head else []
    turns, tree = turns_of(stored, notes), files.scan(_folder_of(context, user, row.thread_id))
    if not (turns or tree.files):
        raise LeftOutError("it has no messages and no files")
    notes += tree.notes()
    state = head.values if head else {}
    assistant_id = assistant_id_of(context, user, row.metadata_json.get("agent_name") or row.assistant_id)
    created_at = row.created_at or row.updated_at or now()
    thread = Thread(
        row.thread_id,
        owner_id,
        _metadata(row, notes) | MARK | {"graph_id": LEAD_GRAPH_ID, "assistant_id": assistant_id},
        graph_id=LEAD_GRAPH_ID if turns else None,
        title=_title(
            row.display_name or state.get("title"), turns, context.target.settings.middleware.title.max_chars
        ),
        title_source=TitleSource.USER,
        created_at=created_at,
        updated_at=row.updated_at or created_at,
    )
    of_thread = ("WHERE thread_id = ?", row.thread_id)
    known = {run["run_id"]: _RunRow.model_validate(run) for run in source.database.rows("runs", *of_thread)}
    ratings = [*map(_Rating.model_validate, source.database.rows("feedback", *of_thread))]
    made = [*_runs(thread, turns, known, [model.name for model in context.target.settings.models])]
    return Chat(thread, turns, made, _kept_values(state), ratings, tree, head.time if head else "")


def _folder_of(context: Context, user: str, thread_id: str) -> Path:
    homes = context.source.user_folders
    folders = [homes[each] / "threads" / thread_id / "user-data" for each in (user, NO_USER) if each in homes]
    return next((folder for folder in folders if folder.exists()), folders[0])


def _metadata(row: ThreadRow, notes: list[str]) -> Json:
    kept = {key: value for key, value in row.metadata_json.items() if key not in _RESERVED}
    if len(json.dumps(kept, ensure_ascii=False)) <= _MAX_METADATA_CHARS:
        return kept
    notes.append(f"its metadata is longer than {_MAX_METADATA_CHARS} characters, and is left")
    return {}


def _title(given: object, turns: list[Turn], max_chars: int) -> str | None:
    if isinstance(given, str) and given.strip() and not is_leaked_title(given):
        return storable(given)[:MAX_TITLE_CHARS]
    text = " ".join(storable(turns[0].messages[0].text).split()) if turns else ""
    return (text if len(text) <= max_chars else text[: max_chars - 1].rstrip() + "…") or None


def _kept_values(state: Json) -> Json:
    kept: Json = {}
    for name in ("artifacts", "todos"):
        with suppress(InvalidInputError):
            check_update(value := {name: state.get(name)}, name, ())
            kept |= value
    return kept


def _runs(thread: Thread, turns: list[Turn], known: dict[str, _RunRow], models: list[str]) -> Iterator[Run]:
    """Makes a run for each turn, by which the web app knows its agent and model, and can rate or edit it."""
    time = thread.created_at
    for position, turn in enumerate(turns, start=1):
        run_id, first_id = turn.run_id or "", turn.messages[0].id or ""
        # A chat that was branched off has another's run ids in its messages.
        if not ((row := known.pop(run_id, None)) and is_uuid(run_id)):
            run_id = derived_id("run", thread.thread_id, first_id)
        row = row or _RunRow()
        start = turn.sent_at or row.created_at or time
        time, is_whole = max(row.updated_at or start, start), row.status == "success"
        options = {"context": {"model_name": row.model_name}} if row.model_name in models else {}
        yield Run(
            run_id=run_id,
            thread_id=thread.thread_id,
            owner_id=thread.owner_id,
            actor_id=thread.owner_id,
            assistant_id=thread.metadata["assistant_id"],
            graph_id=LEAD_GRAPH_ID,
            multitask_strategy="reject",
            metadata={"message_id": first_id},
            kwargs={"stream_mode": ["values"], **options},
            position=position,
            attempt=1,
            status=RunStatus.SUCCESS if is_whole else RunStatus.INTERRUPTED,
            stop_reason=None if is_whole else StopReason.INTERRUPT,
            created_at=start,
            started_at=start,
            updated_at=time,
            ended_at=time,
        )
