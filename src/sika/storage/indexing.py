"""Queries that keep the search index up to date. A scope is one user's or one project's part of it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, exists, func, select, text, union

from sika.storage import threads as thread_queries
from sika.storage.records import Json, Thread, Visibility
from sika.storage.sql import all_as, columns_of, count, select_as
from sika.storage.tables import indexed_files, messages, passages, projects, schema, threads, vectors

# Spelled out, because SQLite uses a partial index only for the very same condition.
_IS_UNINDEXED = text("unindexed > 0")
_IS_UNEMBEDDED = text("NOT is_embedded")

# These run for every turn, and building a statement costs more than running it.
_OF_THREAD = passages.c.thread_id == bindparam("thread")
_LAST_INDEXED = select(func.coalesce(func.max(passages.c.seq), 0)).where(_OF_THREAD)
_MESSAGES_AFTER = (
    select(messages.c.seq, messages.c.fingerprint, messages.c.content)
    .where(messages.c.thread_id == bindparam("thread"), messages.c.seq > bindparam("after"))
    .order_by(messages.c.seq)
    .limit(bindparam("limit"))
)
_FINGERPRINTS = select(messages.c.seq, messages.c.fingerprint).where(
    messages.c.thread_id == bindparam("thread"), messages.c.seq.between(bindparam("first"), bindparam("last"))
)
_DELETE_FROM = passages.delete().where(_OF_THREAD, passages.c.seq >= bindparam("first"))
_IS_TITLE = _OF_THREAD & passages.c.seq.is_(None) & passages.c.file_id.is_(None)
_TITLE = select(passages.c.content).where(_IS_TITLE)
_DELETE_TITLE = passages.delete().where(_IS_TITLE)
_INSERT = passages.insert()


@dataclass(frozen=True, slots=True)
class Passage:
    """A piece of a message, of a file, or with neither a thread's title."""

    scope: str
    content: str
    terms: str
    thread_id: str | None = None
    seq: int | None = None
    page: int | None = None


@dataclass(frozen=True, slots=True)
class IndexedFile:
    scope: str
    thread_id: str | None
    project_id: str | None
    path: str
    version: str
    problem: str | None = None


@dataclass(frozen=True)
class Said:
    seq: int
    fingerprint: int
    text: str


def scopes_to_index(db: Connection) -> list[tuple[str, str]]:
    """Lists the scopes with changes, each with the user whose turn it takes."""
    of_threads = select(threads.c.owner_id, threads.c.owner_id).where(_IS_UNINDEXED)
    of_projects = select(projects.c.project_id, projects.c.owner_id).where(
        _IS_UNINDEXED, ~projects.c.is_deleted
    )
    return [(scope, user_id) for scope, user_id in db.execute(union(of_threads, of_projects))]


def changed_threads(db: Connection, owner_id: str, limit: int) -> list[tuple[Thread, int]]:
    """Lists threads with the count of their changes, the latest first."""
    query = select_as(Thread, threads).add_columns(threads.c.unindexed)
    query = query.where(threads.c.owner_id == owner_id, _IS_UNINDEXED).order_by(threads.c.updated_at.desc())
    return [(Thread(*row[:-1]), row[-1]) for row in db.execute(query.limit(limit))]


def changes_of_project(db: Connection, project_id: str) -> int:
    return db.scalar(select(projects.c.unindexed).where(projects.c.project_id == project_id)) or 0


def mark_indexed(db: Connection, kind: str, changes: dict[str, int]) -> None:
    """Clears the counts of threads or projects, unless they have changed again since they were read."""
    (key,) = (table := schema.tables[kind]).primary_key
    marking = table.update().where(key == bindparam("row"), table.c.unindexed == bindparam("seen"))
    rows = [{"row": row_id, "seen": seen} for row_id, seen in sorted(changes.items())]
    db.execute(marking.values(unindexed=0), rows)


def new_messages(db: Connection, thread_id: str, text_of: Callable[[Json], str], limit: int) -> list[Said]:
    """Reads the messages after the last that is indexed. A change to one has deleted all from it on."""
    found: list[Said] = []
    after = db.scalar(_LAST_INDEXED, {"thread": thread_id})
    while len(found) < limit:
        rows = db.execute(_MESSAGES_AFTER, {"thread": thread_id, "after": after, "limit": limit}).all()
        found += [Said(seq, mark, said) for seq, mark, content in rows if (said := text_of(content))]
        if len(rows) < limit:
            break
        after = rows[-1].seq
    return found


def add_messages(db: Connection, thread_id: str, said: Sequence[Said], new: Sequence[Passage]) -> None:
    """Stores passages, unless their messages have changed since they were read."""
    thread_queries.lock(db, thread_id)
    span = {"thread": thread_id, "first": said[0].seq, "last": said[-1].seq}
    stored = {(seq, mark) for seq, mark in db.execute(_FINGERPRINTS, span)}
    if {(each.seq, each.fingerprint) for each in said} <= stored:
        db.execute(_DELETE_FROM, {"thread": thread_id, "first": said[0].seq})
        _insert(db, new)


def set_title(db: Connection, thread_id: str, title: Passage | None) -> None:
    if db.scalar(_TITLE, {"thread": thread_id}) != (title and title.content):
        db.execute(_DELETE_TITLE, {"thread": thread_id})
        _insert(db, [title] if title and thread_queries.lock_by_id(db, thread_id) else [])


def forget_thread(db: Connection, thread_id: str) -> None:
    db.execute(indexed_files.delete().where(indexed_files.c.thread_id == thread_id))
    db.execute(passages.delete().where(passages.c.thread_id == thread_id))


def files_of(db: Connection, thread_ids: Collection[str], project_id: str | None) -> list[IndexedFile]:
    where = (
        indexed_files.c.project_id == project_id if project_id else indexed_files.c.thread_id.in_(thread_ids)
    )
    return all_as(IndexedFile, db.execute(select_as(IndexedFile, indexed_files).where(where)))


def oldest_file(db: Connection) -> tuple[IndexedFile, str] | None:
    """Gives the readable file that was indexed first, and the user in whose folder it lies."""
    owner = func.coalesce(projects.c.owner_id, indexed_files.c.scope)
    query = select_as(IndexedFile, indexed_files).add_columns(owner).outerjoin(projects)
    query = query.where(indexed_files.c.problem.is_(None)).order_by(indexed_files.c.file_id)
    row = db.execute(query.limit(1)).first()
    return (IndexedFile(*row[:-1]), row[-1]) if row else None


def mark_all_with_files(db: Connection) -> None:
    """Marks every thread and project that has a file in the index as changed."""
    for table in (threads, projects):
        (key,) = table.primary_key
        has_files = key.in_(select(indexed_files.c[key.name]))
        db.execute(table.update().where(has_files).values(unindexed=table.c.unindexed + 1))


def forget_file(db: Connection, file: IndexedFile) -> None:
    same = (indexed_files.c[name] == getattr(file, name) for name in ("thread_id", "project_id", "path"))
    db.execute(indexed_files.delete().where(*same))


def add_file(db: Connection, file: IndexedFile, new: Sequence[Passage]) -> None:
    """Stores a file's passages in place of any earlier ones, unless its thread or project is gone."""
    table = projects if file.project_id else threads
    (key,) = table.primary_key
    if db.scalar(
        select(key).where(key == (file.project_id or file.thread_id)).with_for_update(key_share=True)
    ):
        forget_file(db, file)
        file_id = db.scalar(
            indexed_files.insert().values(columns_of(file)).returning(indexed_files.c.file_id)
        )
        _insert(db, new, file_id)


def _insert(db: Connection, new: Sequence[Passage], file_id: int | None = None) -> None:
    if new:
        db.execute(_INSERT, [columns_of(passage) | {"file_id": file_id} for passage in new])


def scopes_to_embed(db: Connection) -> list[str]:
    return list(db.scalars(select(passages.c.scope).where(_IS_UNEMBEDDED).distinct()))


def unembedded(db: Connection, scope: str, limit: int) -> dict[int, str]:
    query = select(passages.c.passage_id, passages.c.content).where(passages.c.scope == scope, _IS_UNEMBEDDED)
    return {row.passage_id: row.content for row in db.execute(query.limit(limit))}


def add_vectors(db: Connection, scope: str, model: str, packed: dict[int, bytes]) -> None:
    marking = passages.update().where(passages.c.passage_id.in_(packed), ~passages.c.is_embedded)
    still_there = db.scalars(marking.values(is_embedded=True).returning(passages.c.passage_id)).all()
    if rows := [
        {"passage_id": id_, "scope": scope, "model": model, "vector": packed[id_]} for id_ in still_there
    ]:
        db.execute(vectors.insert(), rows)


def drop_vectors_of_other_models(db: Connection, model: str, dimensions: int | None) -> None:
    is_other = vectors.c.model != model
    if dimensions:
        is_other |= func.length(vectors.c.vector) != dimensions
    if db.execute(vectors.delete().where(is_other)).rowcount:
        has_vector = exists().where(vectors.c.passage_id == passages.c.passage_id)
        db.execute(passages.update().where(passages.c.is_embedded, ~has_vector).values(is_embedded=False))


def rebuild(db: Connection, owner_id: str) -> None:
    """Empties the index of a user's threads and own projects, and marks them all as changed."""
    own = select(projects.c.project_id).where(projects.c.owner_id == owner_id)
    for table in (passages, indexed_files):
        db.execute(table.delete().where(table.c.scope.in_([owner_id, *db.scalars(own)])))
    for table in (threads, projects):
        db.execute(table.update().where(table.c.owner_id == owner_id).values(unindexed=table.c.unindexed + 1))


def backlog(db: Connection, owner_id: str, project_ids: Collection[str]) -> tuple[int, int]:
    """Counts the threads and projects with changes, and the passages that have no vector yet."""
    changed = count(db, select(threads.c.thread_id).where(threads.c.owner_id == owner_id, _IS_UNINDEXED))
    changed += count(
        db, select(projects.c.project_id).where(projects.c.project_id.in_(project_ids), _IS_UNINDEXED)
    )
    waiting = select(passages.c.passage_id).where(
        passages.c.scope.in_([owner_id, *project_ids]), _IS_UNEMBEDDED
    )
    return changed, count(db, waiting)


def unreadable_files(db: Connection, scopes: Collection[str], limit: int) -> list[IndexedFile]:
    query = select_as(IndexedFile, indexed_files).outerjoin(threads)
    is_listed = threads.c.visibility.is_(None) | (threads.c.visibility == Visibility.LISTED)
    query = query.where(indexed_files.c.scope.in_(scopes), indexed_files.c.problem.is_not(None), is_listed)
    return all_as(IndexedFile, db.execute(query.limit(limit)))
