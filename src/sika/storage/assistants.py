"""Queries on assistants. A user sees their own and the shared ones, and changes only their own."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import count
from typing import Any
from uuid import UUID, uuid4, uuid5

from sqlalchemy import BindParameter, ColumnElement, Connection, bindparam, func, or_, select
from sqlalchemy.exc import IntegrityError

from sika.errors import ConflictError, ForbiddenError, NotFoundError
from sika.storage import crons, grants
from sika.storage.access import AccessFilter
from sika.storage.metadata import require_small
from sika.storage.records import SYSTEM_OWNER, Assistant, Json, now
from sika.storage.sql import Query, all_as, columns_of, contains, first_as, lock_name, select_as
from sika.storage.tables import assistant_versions as versions
from sika.storage.tables import assistants, users
from sika.storage.tables.grants import assistant_grants

_ID_NAMESPACE = UUID("5b1c7d0e-6f0a-4c53-9d8e-2a7f4e91b6c3")
_VERSIONED = ("graph_id", "name", "description", "config", "context", "metadata")
_MAX_NAME = 64  # of a custom agent


def _is_granted_to(user_id: str | BindParameter[str]) -> ColumnElement[bool]:
    granted = select(assistant_grants.c.assistant_id).where(grants.reaching(assistant_grants, user_id))
    return assistants.c.assistant_id.in_(granted)


_ALL = select_as(Assistant, assistants)
_IS_OWN = assistants.c.owner_id == bindparam("owner")
_IS_GRANTED = _is_granted_to(bindparam("owner"))
_HAS_GRANTS = assistants.c.assistant_id.in_(select(assistant_grants.c.assistant_id))
_VISIBLE = _ALL.where(or_(_IS_OWN, assistants.c.is_shared, _IS_GRANTED))
_BY_ID = _VISIBLE.where(
    or_(assistants.c.assistant_id == bindparam("id"), assistants.c.assistant_id == bindparam("id_for_graph"))
)
_NAMED = _ALL.where(func.lower(assistants.c.name) == func.lower(bindparam("id")))
_BY_NAME = _NAMED.where(or_(_IS_OWN, assistants.c.is_shared)).order_by(
    _IS_OWN.desc(), assistants.c.created_at
)
_GRANTED_BY_NAME = _NAMED.where(_IS_GRANTED).limit(2)


def id_for_graph(graph_id: str) -> str:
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
                assistant_id=id_for_graph(graph_id),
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
    """Finds an assistant by its id, its graph's name, or else its own name.

    A name means the user's own first, then one that is for everyone, and last one that is shared with them.
    So nobody can put their agent in the place of another by sharing it.
    """
    names = {"owner": owner_id, "id": name, "id_for_graph": id_for_graph(name)}
    for query in (_BY_ID, _BY_NAME):
        if found := first_as(Assistant, db.execute(query, names)):
            return found
    granted = all_as(Assistant, db.execute(_GRANTED_BY_NAME, names))
    if len(granted) > 1:
        problem = f"Several agents named '{name}' are shared with you. Give the id of the one you mean."
        raise ConflictError(problem).coded("agent_name_ambiguous", field="assistant_id")
    return next(iter(granted), None)


def is_name_taken(db: Connection, owner_id: str, name: str, but_for: str = "") -> bool:
    """Tells whether a user cannot give an assistant a name. Those that users share with them hold none."""
    names = {"owner": owner_id, "id": name, "id_for_graph": id_for_graph(name)}
    others = (query.where(assistants.c.assistant_id != but_for) for query in (_BY_ID, _BY_NAME))
    return any(db.execute(query, names).first() for query in others)


def by_id(db: Connection, assistant_id: str) -> Assistant | None:
    return first_as(Assistant, db.execute(_ALL.where(assistants.c.assistant_id == assistant_id)))


def is_visible(db: Connection, user_id: str, assistant: Assistant) -> bool:
    if assistant.owner_id == user_id or assistant.is_shared:
        return True
    names = {"owner": user_id, "id": assistant.assistant_id, "id_for_graph": ""}
    return db.execute(_BY_ID, names).first() is not None


def official_owners(db: Connection) -> set[str]:
    """Gives the ids of the server and its admins, whose names for their assistants can be trusted."""
    return {SYSTEM_OWNER, *db.scalars(select(users.c.user_id).where(users.c.is_admin))}


def is_official(db: Connection, assistant: Assistant) -> bool:
    is_admin = select(users.c.is_admin).where(users.c.user_id == assistant.owner_id)
    return assistant.owner_id == SYSTEM_OWNER or bool(db.scalar(is_admin))


def of_owner(db: Connection, owner_id: str, *, only_shared: bool = False) -> list[Assistant]:
    """Locks a user's assistants for a change, and lists them."""
    query = _ALL.where(_IS_OWN).order_by(assistants.c.created_at).with_for_update()
    if only_shared:
        query = query.where(or_(assistants.c.is_shared, _HAS_GRANTS))
    return all_as(Assistant, db.execute(query, {"owner": owner_id}))


def sharers_of(db: Connection, assistant_ids: Collection[str]) -> dict[str, str]:
    """Gives the owner's email by assistant id, for those that are shared with some users or groups."""
    query = select(assistants.c.assistant_id, users.c.email).join(
        users, users.c.user_id == assistants.c.owner_id
    )
    rows = db.execute(query.where(assistants.c.assistant_id.in_(assistant_ids), _HAS_GRANTS))
    return {assistant_id: email for assistant_id, email in rows}  # noqa: C416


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
        raise not_yours(assistant)
    return assistant


def not_yours(assistant: Assistant) -> ForbiddenError:
    problem = f"'{assistant.name}' is shared with you, and not yours to change. Make your own."
    return ForbiddenError(problem).coded("assistant_not_yours")


def hand_on(db: Connection, from_id: str, to_id: str, *, only_shared: bool) -> int:
    """Gives a user's assistants to another, and counts them. One whose name is taken there gets a number."""
    given = of_owner(db, from_id, only_shared=only_shared)
    for assistant in given:
        grants.revoke(db, grants.Subject.assistant(assistant.assistant_id), to_id)
        if is_name_taken(db, to_id, assistant.name, but_for=assistant.assistant_id):
            names = (f"{assistant.name[: _MAX_NAME - 5]}-{number}" for number in count(2))
            name = next(
                each for each in names if not any(is_name_taken(db, id_, each) for id_ in (to_id, from_id))
            )
            revise(db, replace(assistant, owner_id=to_id, name=name))
        else:
            _store(db, replace(assistant, owner_id=to_id))
    return len(given)


def revise(db: Connection, assistant: Assistant) -> Assistant:
    """Store a changed assistant as its next version."""
    before = by_id(db, assistant.assistant_id)
    _require_small_metadata(assistant, before.metadata if before else None)
    newest = db.scalar(
        select(func.max(versions.c.version)).where(versions.c.assistant_id == assistant.assistant_id)
    )
    assistant = _store(db, replace(assistant, version=(newest or assistant.version) + 1))
    _keep_version(db, assistant)
    return assistant


def versions_of(
    db: Connection,
    assistant: Assistant,
    metadata: Json | None,
    limit: int,
    offset: int,
    *,
    only_current: bool = False,
) -> list[Assistant]:
    query = select(versions).where(versions.c.assistant_id == assistant.assistant_id)
    if only_current:
        query = query.where(versions.c.version == assistant.version)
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
    query = _ALL.where(or_(access.over(assistants), assistants.c.is_shared, _is_granted_to(access.user_id)))
    if graph_id:
        query = query.where(assistants.c.graph_id == graph_id)
    if name:
        query = query.where(assistants.c.name.icontains(name, autoescape=True))
    return query.where(contains(assistants.c.metadata, metadata)) if metadata else query


def among(query: Query, assistant_ids: Collection[str]) -> Query:
    return query.where(assistants.c.assistant_id.in_(assistant_ids))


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
