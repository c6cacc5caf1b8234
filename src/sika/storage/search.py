"""Queries that read the search index. Each is bounded, so that a search stays fast as the index grows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, and_, case, func, or_, select, text

from sika.storage.access import AccessFilter
from sika.storage.records import Visibility
from sika.storage.sql import all_as, count
from sika.storage.tables import indexed_files, messages, passages, threads, vectors

_HAVING = {
    "sqlite": text(
        "SELECT rowid FROM passage_terms WHERE passage_terms MATCH :keys ORDER BY rowid DESC LIMIT :most"
    ),
    # With the limit inside, the planner might scan the whole table in the hope of early matches.
    "postgresql": text(
        "WITH found AS MATERIALIZED (SELECT passage_id FROM passages "
        "WHERE array_to_tsvector(string_to_array(terms, ' ')) @@ CAST(:keys AS tsquery)) "
        "SELECT * FROM found LIMIT :most"
    ),
}


@dataclass(frozen=True, slots=True, eq=False)
class Found:
    """A passage, with where it comes from."""

    passage_id: int
    scope: str
    content: str
    terms: str
    thread_id: str | None
    seq: int | None
    page: int | None
    title: str | None
    message_id: str | None
    project_id: str | None
    path: str | None
    version: str | None
    vector: bytes | None


def having_any(db: Connection, keys: Sequence[str], most: int) -> Sequence[int]:
    return having_all(db, [[key] for key in keys], most)


def having_all(db: Connection, groups: Sequence[Sequence[str]], most: int) -> Sequence[int]:
    """Finds passages that have all the terms of any one group."""
    either, both = (" OR ", " AND ") if db.dialect.name == "sqlite" else (" | ", " & ")
    keys = either.join(f"({both.join(group)})" for group in groups)
    return db.scalars(_HAVING[db.dialect.name], {"keys": keys, "most": most}).all()


def size(db: Connection, scopes: Collection[str], most: int) -> int:
    return count(db, select(passages.c.scope).where(passages.c.scope.in_(scopes)).limit(most))


def vectors_after(
    db: Connection, scope: str, model: str, dimensions: int, vector_id: int, limit: int
) -> list[tuple[int, int, bytes]]:
    query = select(vectors.c.vector_id, vectors.c.passage_id, vectors.c.vector).order_by(vectors.c.vector_id)
    query = query.where(vectors.c.scope == scope, vectors.c.vector_id > vector_id, vectors.c.model == model)
    query = query.where(func.length(vectors.c.vector) == dimensions)
    return [(number, passage_id, vector) for number, passage_id, vector in db.execute(query.limit(limit))]


def existing(db: Connection, passage_ids: Collection[int]) -> int:
    return count(db, select(passages.c.passage_id).where(passages.c.passage_id.in_(passage_ids)))


def load(db: Connection, passage_ids: Collection[int], access: AccessFilter, model: str) -> list[Found]:
    """Reads passages, without those of threads that are deleted or that the filter hides."""
    of_message = and_(messages.c.thread_id == passages.c.thread_id, messages.c.seq == passages.c.seq)
    query = (
        select(
            *passages.c["passage_id", "scope", "content", "terms", "thread_id", "seq", "page"],
            threads.c.title,
            messages.c.message_id,
            *indexed_files.c["project_id", "path", "version"],
            case((vectors.c.model == model, vectors.c.vector)),
        )
        .select_from(passages)
        .outerjoin(threads, threads.c.thread_id == passages.c.thread_id)
        .outerjoin(messages, of_message)
        .outerjoin(indexed_files, indexed_files.c.file_id == passages.c.file_id)
        .outerjoin(vectors, vectors.c.passage_id == passages.c.passage_id)
        .where(passages.c.passage_id.in_(passage_ids))
        .where(
            or_(
                passages.c.thread_id.is_(None),
                and_(threads.c.visibility == Visibility.LISTED, access.over(threads)),
            )
        )
    )
    return all_as(Found, db.execute(query))


def around(db: Connection, found: Sequence[Found], distance: int) -> Sequence[int]:
    """Finds the passages of the messages near these."""
    near = [
        and_(
            passages.c.thread_id == each.thread_id,
            passages.c.seq.between(each.seq - distance, each.seq + distance),
        )
        for each in found
        if each.seq
    ]
    return db.scalars(select(passages.c.passage_id).where(or_(*near)).limit(1000)).all() if near else []
