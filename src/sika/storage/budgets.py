"""Queries on budgets, and on how much of one is gone."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Literal
from uuid import uuid4

from sqlalchemy import Connection, and_, bindparam, func, or_, select

from sika.errors import ConflictError, NotFoundError
from sika.storage.groups import IDS_OF_MEMBER
from sika.storage.records import now
from sika.storage.sql import all_as, columns_of, first_as, lock_name, select_as
from sika.storage.tables import IS_ACTIVE, runs, users
from sika.storage.tables.groups import group_members, groups
from sika.storage.tables.spending import budgets, daily_usage, group_usage

TOKENS = "tokens"
Period = Literal["day", "month"]


@dataclass(frozen=True, slots=True)
class Budget:
    """What a user, a group or, with neither, everyone may spend in each day or month, by UTC."""

    unit: str  # TOKENS, or a currency
    amount: int  # tokens, or billionths of the currency
    period: Period
    user_id: str | None = None
    group_id: str | None = None
    is_shared: bool = False  # The amount is for all of them together, and otherwise for each.
    warn_at: float = 0.8
    budget_id: str = field(default_factory=lambda: str(uuid4()))
    created_at: datetime = field(default_factory=now)

    def first_day(self) -> date:
        today = now().date()
        return today if self.period == "day" else today.replace(day=1)

    def resets_on(self) -> date:
        first = self.first_day()
        return first + timedelta(1) if self.period == "day" else (first + timedelta(31)).replace(day=1)


_BUDGETS = select_as(Budget, budgets).order_by(budgets.c.created_at, budgets.c.budget_id)
_COVERING = _BUDGETS.where(
    or_(
        budgets.c.user_id == bindparam("member"),
        budgets.c.group_id.in_(IDS_OF_MEMBER),
        and_(budgets.c.user_id.is_(None), budgets.c.group_id.is_(None)),
    )
)
# Two budgets may not agree in all of these.
_DISTINCT_BY = ("user_id", "group_id", "is_shared", "unit", "period")


def every(db: Connection) -> list[Budget]:
    return all_as(Budget, db.execute(_BUDGETS))


def get(db: Connection, budget_id: str) -> Budget:
    if budget := first_as(Budget, db.execute(_BUDGETS.where(budgets.c.budget_id == budget_id))):
        return budget
    raise NotFoundError("Budget", budget_id)


def that_apply(db: Connection, user_id: str) -> list[Budget]:
    """Lists the budgets that a user is held to: every shared one, and one other for each unit and period.

    That is their own, or else the largest of their groups', or else the one for everyone.
    """
    covering = all_as(Budget, db.execute(_COVERING, {"member": user_id}))
    ranked = sorted(covering, key=lambda budget: (bool(budget.user_id), bool(budget.group_id), budget.amount))
    personal = {(budget.unit, budget.period): budget for budget in ranked if not budget.is_shared}
    return [budget for budget in covering if budget.is_shared or budget in personal.values()]


def holder_of(db: Connection, budget: Budget) -> str | None:
    """Finds the email of the budget's user or the name of its group. Raises if there is no such."""
    if budget.user_id is not None:
        kind, id_, query = "User", budget.user_id, select(users.c.email).filter_by(user_id=budget.user_id)
    elif budget.group_id is not None:
        kind, id_, query = "Group", budget.group_id, select(groups.c.name).filter_by(group_id=budget.group_id)
    else:
        return None
    if not (name := db.scalar(query)):  # The default group has neither a name nor members.
        raise NotFoundError(kind, id_)
    return str(name)


def save(db: Connection, budget: Budget) -> None:
    lock_name(db, "budgets")
    holder_of(db, budget)
    twin = _BUDGETS.filter_by(**{name: getattr(budget, name) for name in _DISTINCT_BY})
    if db.execute(twin.where(budgets.c.budget_id != budget.budget_id)).first():
        problem = f"They already have a budget in {budget.unit} for each {budget.period}. Change that one."
        raise ConflictError(problem).coded("budget_exists")
    change = budgets.update().where(budgets.c.budget_id == budget.budget_id).values(columns_of(budget))
    if not db.execute(change).rowcount:
        db.execute(budgets.insert(), columns_of(budget))


def delete(db: Connection, budget_id: str) -> None:
    db.execute(budgets.delete().where(budgets.c.budget_id == budget_id))


def spent(db: Connection, budget: Budget, user_id: str | None) -> int:
    """Sums what has been charged to a budget in this period: by the user, unless it is shared."""
    if budget.is_shared and budget.group_id:
        table, tokens = group_usage, func.sum(group_usage.c.tokens)
        whose = [group_usage.c.group_id == budget.group_id]
    else:
        table, tokens = daily_usage, func.sum(daily_usage.c.input_tokens + daily_usage.c.output_tokens)
        whose = [] if budget.is_shared else [daily_usage.c.owner_id == user_id]
    money = select(func.sum(table.c.cost)).where(table.c.currency == budget.unit)
    query = select(tokens) if budget.unit == TOKENS else money
    return int(db.scalar(query.where(*whose, table.c.day >= budget.first_day().isoformat())) or 0)


def reserved(db: Connection, budget: Budget, user_id: str | None, but_run_id: str = "") -> int:
    """Sums what the runs in progress have reserved of a budget, which `spent` has yet to count."""
    query = select(runs.c.reserved_tokens, runs.c.reserved_costs).where(
        IS_ACTIVE, runs.c.reserved_tokens > 0, runs.c.run_id != but_run_id
    )
    if not budget.is_shared:
        query = query.where(runs.c.actor_id == user_id)
    elif budget.group_id:
        members = select(group_members.c.user_id).where(group_members.c.group_id == budget.group_id)
        query = query.where(runs.c.actor_id.in_(members))
    return sum({TOKENS: tokens, **(costs or {})}.get(budget.unit, 0) for tokens, costs in db.execute(query))
