"""Which rows a principal may reach, as a condition for queries."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Table, and_, false, or_, select, true

from sika.storage.records import GUEST_PREFIX, Json
from sika.storage.sql import contains
from sika.storage.tables import schema


@dataclass(frozen=True)
class AnyOf:
    groups: Sequence[Sequence["Rule"]]


Rule = Json | AnyOf


@dataclass(frozen=True)
class AccessFilter:
    """Selects a user's own rows. `rules` come from an `Auth` handler: what a row's metadata must contain.

    Among guests the rules take the place of ownership, which is how a handler shares a thread within a team.
    """

    user_id: str
    rules: Sequence[Rule] | None = None

    def over(self, table: Table) -> ColumnElement[bool]:
        if self.rules is not None and self.user_id.startswith(GUEST_PREFIX):
            owned = table.c.owner_id.startswith(GUEST_PREFIX)
        else:
            owned = table.c.owner_id == self.user_id
        return and_(owned, _meets(table, self.rules or ()))


def owner_within(db: Connection, access: AccessFilter, table_name: str, row_id: str) -> str | None:
    """Finds the owner of a row. None if there is no such row that the filter lets through."""
    (key,) = (table := schema.tables[table_name]).primary_key
    owner_id: str | None = db.scalar(select(table.c.owner_id).where(key == row_id, access.over(table)))
    return owner_id


def _meets(table: Table, rules: Sequence[Rule]) -> ColumnElement[bool]:
    conditions = (
        or_(false(), *(_meets(table, group) for group in rule.groups))
        if isinstance(rule, AnyOf)
        else contains(table.c.metadata, rule)
        for rule in rules
    )
    return and_(true(), *conditions)
