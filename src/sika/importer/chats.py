"""Imports chats: each with its messages, files, title, times and ratings, and a run for each turn."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from uuid import uuid4

from sqlalchemy import Connection

from sika.errors import SetupError
from sika.importer import checkpoints, files
from sika.importer.chat_records import MARK, Chat, ThreadRow, read_chat
from sika.importer.context import Context
from sika.importer.replay import replay
from sika.importer.report import LeftOutError, Outcome
from sika.importer.source import DEFAULT_USER
from sika.importer.target import Target
from sika.runtime.threads import transcript
from sika.storage import imports, messages, runs, threads
from sika.storage.home import server_lock
from sika.storage.records import (
    LEAD_GRAPH_ID,
    Feedback,
    Json,
    Run,
    Thread,
    Visibility,
    now,
)
from sika.workspace.files import SkillTree
from sika.workspace.workspaces import Workspaces


def import_chats(context: Context) -> None:
    rows = context.source.database.rows("threads_meta", "ORDER BY updated_at DESC")
    for row in context.track(rows, description="chats"):
        name = f"Chat {row.get('thread_id')} of {context.name_of(str(row.get('user_id') or DEFAULT_USER))}"
        context.report.attempt("chats", name, partial(_import, context, row))


def _key_of(thread_id: str) -> str:
    return f"chat {thread_id}"


def _import(context: Context, given: Json, notes: list[str]) -> Outcome:
    row, target = ThreadRow.model_validate(given), context.target
    head = checkpoints.newest(context.source.checkpoints, row.thread_id)
    if (version := target.recorded(_key_of(row.thread_id))) is None:
        _add(context, read_chat(context, row, head, notes))
        return Outcome.IMPORTED
    stored = target.read(threads.by_id, row.thread_id)
    if not (head and head.time != version and stored and stored.visibility is Visibility.LISTED):
        return Outcome.EARLIER
    return _extend(target, read_chat(context, row, head, notes), version, notes)


def _add(context: Context, chat: Chat) -> None:
    """Stores a chat. It is temporary until it is whole, so that nobody sees half of it."""
    target, thread = context.target, chat.thread
    days = target.settings.retention.thread_days
    if days and thread.updated_at < now() - timedelta(days=days):
        raise LeftOutError(f"it is older than {days} days, so `retention.thread_days` would delete it")
    unfinished = target.read(_unfinished, thread.thread_id)
    if not target.is_dry_run:
        if unfinished:
            target.runner.run(target.checkpointer.adelete_thread(thread.thread_id))
            _workspaces(target).remove(unfinished.owner_id, thread.thread_id)
        target.database.write_blocking(_reserve, thread)
        try:
            _write(target, chat, skip=0, start=None)
        except Exception:
            # Its files may be what has filled the disk. A sweep or the next import removes the rest.
            if target.read(_unfinished, thread.thread_id):
                _workspaces(target).remove(thread.owner_id, thread.thread_id)
            raise
    context.added[thread.thread_id] = thread.owner_id


def _unfinished(db: Connection, thread_id: str) -> Thread | None:
    """Finds what an import that was stopped left of a chat. Raises if the id is another chat's."""
    found = threads.lock_by_id(db, thread_id)
    is_ours = found and found.visibility is Visibility.TEMPORARY and found.metadata == MARK
    if found and not is_ours:
        raise LeftOutError("Sika has another chat with this id")
    return found


def _reserve(db: Connection, thread: Thread) -> None:
    if _unfinished(db, thread.thread_id):
        threads.erase(db, thread.thread_id)
    threads.create(db, thread.owner_id, thread.thread_id, MARK, visibility=Visibility.TEMPORARY)


def _extend(target: Target, chat: Chat, version: str, notes: list[str]) -> Outcome:
    """Adds the turns that a chat has had in DeerFlow since it was imported, if it has had none in Sika."""
    thread_id = chat.thread.thread_id
    with ExitStack() as held:
        # A server must not start a run on the thread meanwhile.
        is_served = not (target.is_dry_run or _lock_out_servers(target, held))
        ours = [message["id"] for message in target.read(messages.outline, thread_id)]
        if (theirs := transcript.ids_of(chat.messages)) == ours[: len(theirs)]:
            notes.clear()
            return Outcome.EARLIER
        stored = target.read(threads.by_id, thread_id)
        assert stored
        shared = [message.id for turn in chat.turns[: stored.run_count] for message in turn.messages]
        if shared != ours or stored.owner_id != chat.thread.owner_id:
            raise LeftOutError("it has changed in DeerFlow, and Sika's copy, which stays, differs from it")
        if is_served:
            raise LeftOutError("it has newer messages in DeerFlow; stop Sika's server, and import again")
        notes.append("its newer messages are added")
        if not target.is_dry_run:
            last = target.read(runs.latest, thread_id)
            title, updated_at = (
                stored.title or chat.thread.title,
                max(stored.updated_at, chat.thread.updated_at),
            )
            thread = replace(stored, title=title, updated_at=updated_at, graph_id=LEAD_GRAPH_ID)
            since = datetime.fromisoformat(version).timestamp() if version else 0
            start = last.checkpoint_id if last else None
            _write(target, replace(chat, thread=thread), skip=stored.run_count, start=start, since=since)
    return Outcome.IMPORTED


def _lock_out_servers(target: Target, held: ExitStack) -> bool:
    try:
        held.enter_context(server_lock(target.locations.home))
    except SetupError:
        return False
    return True


def _write(target: Target, chat: Chat, *, skip: int, start: str | None, since: float = float("-inf")) -> None:
    """Writes the files that changed `since` a time, and the turns after the first `skip`, from `start` on."""
    thread = chat.thread
    if chat.files.files:
        files.copy(chat.files, _workspaces(target).of(thread.owner_id, thread.thread_id).user_data, since)
    title = {"title": thread.title} if thread.title else {}
    turns = [
        (run, turn.messages, title | (chat.values if turn is chat.turns[-1] else {}))
        for run, turn in zip(chat.runs[skip:], chat.turns[skip:], strict=True)
    ]
    ends = target.runner.run(replay(target.checkpointer, turns, start))
    new = [replace(run, checkpoint_id=end) for run, end in zip(chat.runs[skip:], ends, strict=True)]
    target.commit(_key_of(thread.thread_id), partial(_publish, chat, new), chat.version)


def _publish(chat: Chat, new: list[Run], db: Connection) -> None:
    thread, thread_id = chat.thread, chat.thread.thread_id
    transcript.reindex(db, thread, None, chat.messages, None)
    seq = 1 + sum(len(turn.messages) for turn in chat.turns[: len(chat.turns) - len(new)])
    for run in new:
        runs.insert(db, run)
        end = seq + len(chat.turns[run.position - 1].messages)
        imports.date_messages(db, thread_id, range(seq, seq + 1), run.run_id, run.created_at)
        imports.date_messages(db, thread_id, range(seq + 1, end), run.run_id, run.updated_at)
        seq = end
        for given in [each for each in chat.ratings if each.run_id == run.run_id][-1:]:
            if given.rating in (1, -1):
                opinion = (1 if given.rating == 1 else -1, given.comment, given.created_at or run.updated_at)
                imports.add_feedback(
                    db, Feedback(str(uuid4()), run.run_id, thread_id, thread.owner_id, None, *opinion)
                )
    kept = ("visibility", "metadata", "graph_id", "title", "title_source", "created_at", "updated_at")
    columns = {name: getattr(thread, name) for name in kept} | {"indexed_checkpoint_id": None}
    imports.set_thread(db, thread_id, run_count=len(chat.runs), state_updated_at=thread.updated_at, **columns)


def _workspaces(target: Target) -> Workspaces:
    return Workspaces(target.locations, lambda: SkillTree(target.locations.home, {}))
