"""Whose rows a search may see."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Table, and_, false, or_, select, true

from sika.storage.records import GUEST_PREFIX, Json
from sika.storage.sql import contains


@dataclass(frozen=True)
class AnyOf:
    groups: Sequence[Sequence["Rule"]]


Rule = Json | AnyOf


@dataclass(frozen=True)
class AccessFilter:
    """A user's own rows. `rules` come from an `Auth` handler, and are what a row's metadata must contain.

    They take the place of ownership among guests, which is how a handler shares a thread within a team.
    """

    owner_id: str
    rules: Sequence[Rule] | None = None

    def over(self, table: Table) -> ColumnElement[bool]:
        if self.rules is not None and self.owner_id.startswith(GUEST_PREFIX):
            owned = table.c.owner_id.startswith(GUEST_PREFIX)
        else:
            owned = table.c.owner_id == self.owner_id
        return and_(owned, _meets(table, self.rules or ()))


def _meets(table: Table, rules: Sequence[Rule]) -> ColumnElement[bool]:
    conditions = (
        or_(false(), *(_meets(table, group) for group in rule.groups))
        if isinstance(rule, AnyOf)
        else contains(table.c.metadata, rule)
        for rule in rules
    )
    return and_(true(), *conditions)


def owner_within(db: Connection, reach: AccessFilter, table: Table, row_id: str) -> str | None:
    (key,) = table.primary_key
    owner_id: str | None = db.scalar(select(table.c.owner_id).where(key == row_id, reach.over(table)))
    return owner_id
