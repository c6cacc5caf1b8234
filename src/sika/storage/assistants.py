"""Queries on assistants. A user sees their own and the shared ones, and changes only their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from uuid import UUID, uuid4, uuid5

from sqlalchemy import Connection, bindparam, func, or_, select
from sqlalchemy.exc import IntegrityError

from sika.errors import ConflictError, ForbiddenError, NotFoundError
from sika.storage import crons
from sika.storage.access import AccessFilter
from sika.storage.metadata import require_small
from sika.storage.records import SYSTEM_OWNER, Assistant, Json, now
from sika.storage.sql import Query, columns_of, contains, first_as, lock_name, select_as
from sika.storage.tables import assistant_versions as versions
from sika.storage.tables import assistants

_ID_NAMESPACE = UUID("5b1c7d0e-6f0a-4c53-9d8e-2a7f4e91b6c3")
_VERSIONED = ("graph_id", "name", "description", "config", "context", "metadata")

_IS_OWN = assistants.c.owner_id == bindparam("owner")
_VISIBLE = select_as(Assistant, assistants).where(or_(_IS_OWN, assistants.c.is_shared))
_BY_ID = _VISIBLE.where(
    or_(assistants.c.assistant_id == bindparam("id"), assistants.c.assistant_id == bindparam("id_for_graph"))
)
_BY_NAME = _VISIBLE.where(func.lower(assistants.c.name) == func.lower(bindparam("id"))).order_by(
    _IS_OWN.desc(), assistants.c.created_at
)


def _id_for_graph(graph_id: str) -> str:
    return str(uuid5(_ID_NAMESPACE, graph_id))


def new(owner_id: str, graph_id: str, name: str, **more: Any) -> Assistant:
    blank = Assistant(str(uuid4()), owner_id, graph_id, name, None, {}, {}, {}, 1, now(), now())
    return replace(blank, **more)


def seed(db: Connection, descriptions: Mapping[str, str]) -> None:
    """Give each graph an assistant, and hide those of graphs that are no longer hosted."""
    lock_name(db, "seed")
    ours = assistants.c.owner_id == SYSTEM_OWNER
    known = set(db.scalars(select(assistants.c.graph_id).where(ours)))
    for graph_id in descriptions.keys() - known:
        add(
            db,
            new(
                SYSTEM_OWNER,
                graph_id,
                graph_id,
                assistant_id=_id_for_graph(graph_id),
                metadata={"created_by": "system"},
            ),
        )
    db.execute(assistants.update().where(ours).values(is_shared=False))
    for graph_id, description in descriptions.items():
        db.execute(
            assistants.update()
            .where(ours, assistants.c.graph_id == graph_id)
            .values(is_shared=True, description=description)
        )


def add(db: Connection, assistant: Assistant) -> Assistant:
    _require_small_metadata(assistant)
    try:
        db.execute(assistants.insert(), columns_of(assistant))
    except IntegrityError:
        raise ConflictError(
            f"assistant_id: an assistant '{assistant.assistant_id}' already exists."
        ) from None
    _keep_version(db, assistant)
    return assistant


def find(db: Connection, owner_id: str, name: str) -> Assistant | None:
    """Finds an assistant by its id, its graph's name, or else its own name, the user's own first."""
    names = {"owner": owner_id, "id": name, "id_for_graph": _id_for_graph(name)}
    return first_as(Assistant, db.execute(_BY_ID, names)) or first_as(Assistant, db.execute(_BY_NAME, names))


def get(db: Connection, owner_id: str, name: str) -> Assistant:
    if assistant := find(db, owner_id, name):
        return assistant
    raise NotFoundError("Assistant", name).coded("assistant_not_found", field="assistant_id")


def owner_of(db: Connection, assistant_id: str) -> str | None:
    owner_id: str | None = db.scalar(
        select(assistants.c.owner_id).where(assistants.c.assistant_id == assistant_id)
    )
    return owner_id


def get_own(db: Connection, owner_id: str, assistant_id: str) -> Assistant:
    """Locks an assistant for a change, and reads it as it then is."""
    db.execute(_BY_ID.with_for_update(), {"owner": owner_id, "id": assistant_id, "id_for_graph": ""}).close()
    if (assistant := get(db, owner_id, assistant_id)).owner_id != owner_id:
        raise ForbiddenError(
            f"'{assistant.name}' is shared with you, and not yours to change. Make your own."
        ).coded("assistant_not_yours")
    return assistant


def revise(db: Connection, assistant: Assistant) -> Assistant:
    """Store a changed assistant as its next version."""
    _require_small_metadata(assistant, get(db, assistant.owner_id, assistant.assistant_id).metadata)
    newest = db.scalar(
        select(func.max(versions.c.version)).where(versions.c.assistant_id == assistant.assistant_id)
    )
    assistant = _store(db, replace(assistant, version=(newest or assistant.version) + 1))
    _keep_version(db, assistant)
    return assistant


def versions_of(
    db: Connection, assistant: Assistant, metadata: Json | None, limit: int, offset: int
) -> list[Assistant]:
    query = select(versions).where(versions.c.assistant_id == assistant.assistant_id)
    if metadata:
        query = query.where(contains(versions.c.content, {"metadata": metadata}))
    rows = db.execute(query.order_by(versions.c.version.desc()).limit(limit).offset(offset))
    return [replace(assistant, **row.content, version=row.version, created_at=row.created_at) for row in rows]


def return_to(db: Connection, assistant: Assistant, version: int) -> Assistant:
    wanted = select(versions.c.content).where(
        versions.c.assistant_id == assistant.assistant_id, versions.c.version == version
    )
    if (content := db.scalar(wanted)) is None:
        raise NotFoundError("Version", str(version))
    return _store(db, replace(assistant, **content, version=version))


def delete(db: Connection, assistant: Assistant) -> None:
    db.execute(assistants.delete().where(assistants.c.assistant_id == assistant.assistant_id))
    crons.pause_orphans(db, assistant.assistant_id)


def matching(
    access: AccessFilter, *, graph_id: str | None, name: str | None = None, metadata: Json | None = None
) -> Query:
    query = select_as(Assistant, assistants).where(or_(access.over(assistants), assistants.c.is_shared))
    if graph_id:
        query = query.where(assistants.c.graph_id == graph_id)
    if name:
        query = query.where(assistants.c.name.icontains(name, autoescape=True))
    return query.where(contains(assistants.c.metadata, metadata)) if metadata else query


def _store(db: Connection, assistant: Assistant) -> Assistant:
    assistant = replace(assistant, updated_at=now())
    db.execute(
        assistants.update()
        .where(assistants.c.assistant_id == assistant.assistant_id)
        .values(columns_of(assistant))
    )
    return assistant


def _require_small_metadata(assistant: Assistant, before: Json | None = None) -> None:
    require_small(assistant.metadata, before)
    require_small(assistant.config.get("metadata", {}), field="config.metadata")


def _keep_version(db: Connection, assistant: Assistant) -> None:
    content = {name: getattr(assistant, name) for name in _VERSIONED}
    row = {
        "assistant_id": assistant.assistant_id,
        "version": assistant.version,
        "content": content,
        "created_at": now(),
    }
    db.execute(versions.insert(), row)
