"""Queries on assistants. A user sees their own, and the one that Sika keeps for each graph."""

from collections.abc import Mapping
from uuid import UUID, uuid5

from sqlalchemy import Connection, bindparam, or_, select

from sika.errors import NotFoundError
from sika.storage.records import SYSTEM_OWNER, Assistant, Json, now
from sika.storage.rows import all_as, columns_of, first_as, select_as
from sika.storage.sqltypes import contains
from sika.storage.tables import assistants

_ID_NAMESPACE = UUID("5b1c7d0e-6f0a-4c53-9d8e-2a7f4e91b6c3")

_VISIBLE = select_as(Assistant, assistants).where(
    or_(assistants.c.owner_id == bindparam("owner"), assistants.c.owner_id == SYSTEM_OWNER)
)
_BY_ID = _VISIBLE.where(
    or_(assistants.c.assistant_id == bindparam("id"), assistants.c.assistant_id == bindparam("id_for_graph"))
)


def _id_for_graph(graph_id: str) -> str:
    return str(uuid5(_ID_NAMESPACE, graph_id))


def seed(db: Connection, descriptions: Mapping[str, str]) -> None:
    """Give each graph an assistant, unless it has one."""
    known = set(db.scalars(select(assistants.c.graph_id).where(assistants.c.owner_id == SYSTEM_OWNER)))
    for graph_id in descriptions.keys() - known:
        assistant = Assistant(
            assistant_id=_id_for_graph(graph_id),
            owner_id=SYSTEM_OWNER,
            graph_id=graph_id,
            name=graph_id,
            description=descriptions[graph_id],
            config={},
            context={},
            metadata={"created_by": "system"},
            version=1,
            created_at=now(),
            updated_at=now(),
        )
        db.execute(assistants.insert(), columns_of(assistant))


def get(db: Connection, owner_id: str, id_or_graph: str) -> Assistant:
    names = {"owner": owner_id, "id": id_or_graph, "id_for_graph": _id_for_graph(id_or_graph)}
    if assistant := first_as(Assistant, db.execute(_BY_ID, names)):
        return assistant
    raise NotFoundError("Assistant", id_or_graph)


def search(
    db: Connection,
    owner_id: str,
    *,
    graph_id: str | None,
    name: str | None,
    metadata: Json | None,
    sort_by: str,
    descending: bool,
    limit: int,
    offset: int,
) -> list[Assistant]:
    query = _VISIBLE
    if graph_id:
        query = query.where(assistants.c.graph_id == graph_id)
    if name:
        query = query.where(assistants.c.name.icontains(name, autoescape=True))
    if metadata:
        query = query.where(contains(assistants.c.metadata, metadata))
    order = assistants.c[sort_by].desc() if descending else assistants.c[sort_by]
    query = query.order_by(order, assistants.c.assistant_id).limit(limit).offset(offset)
    return all_as(Assistant, db.execute(query, {"owner": owner_id}))
