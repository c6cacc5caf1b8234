"""Reports of what users have spent, and the budgets that admins set."""

from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import Connection

from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.errors import InvalidInputError
from sika.models.prices import BILLION, Price, load_list
from sika.runtime.runs.budgets import budgets_of, in_units
from sika.services.authorization import Authorizer
from sika.storage import budgets, usage
from sika.storage.budgets import TOKENS, Budget
from sika.storage.database import Database
from sika.storage.records import COUNTS, Json
from sika.workspace.quota import DiskQuota

BudgetState = Literal["ok", "warning", "spent"]
_MAX_MONEY = 10**9


@dataclass(frozen=True)
class MonthReport:
    month: str
    days: list[Json]  # a row for each day, user, model and currency
    totals: list[Json]  # their sums over the days
    months: list[str]  # in which anything was spent


@dataclass(frozen=True)
class BudgetStatus:
    """A budget and how much of it is gone, in its unit. That is None if each has their own count."""

    budget: Budget
    holder: str | None  # the user's email, or the group's name
    amount: float
    spent: float | None = None
    reserved: float | None = None
    state: BudgetState | None = None


@dataclass(frozen=True)
class SpendingService:
    _config: LiveConfig
    _authorizer: Authorizer
    _database: Database
    _quota: DiskQuota

    async def last_days(self, principal: Principal, days: int, *, of_everyone: bool = False) -> list[Json]:
        return await self._database.read(usage.of_last_days, await self._whose(principal, of_everyone), days)

    async def month(self, principal: Principal, month: str, *, of_everyone: bool = False) -> MonthReport:
        owner_id = await self._whose(principal, of_everyone)

        def report(db: Connection) -> MonthReport:
            days = usage.of_month(db, owner_id, month)
            return MonthReport(month, days, _summed(days), usage.months(db, owner_id))

        return await self._database.read(report)

    async def disk_used(self, principal: Principal) -> int | None:
        """Measures the principal's files, but only if there is a quota, since that reads every folder."""
        return await self._quota.used(principal.user_id) if self._quota.limit else None

    async def own_budgets(self, principal: Principal) -> list[BudgetStatus]:
        user_id, limits = principal.user_id, self._config.settings.limits
        return await self._database.read(
            lambda db: [_status(db, budget, user_id) for budget in budgets_of(db, user_id, limits)]
        )

    async def every_budget(self, admin: Principal) -> list[BudgetStatus]:
        await self._authorizer.authorize(admin, "server", "administer")
        return await self._database.read(
            lambda db: [_status(db, budget, budget.user_id) for budget in budgets.every(db)]
        )

    async def currencies(self) -> dict[str, str | None]:
        """The currency in which each configured model is priced, by its name. None if it has no price."""
        prices = {model.name: Price.of(model) for model in self._config.settings.models}
        await load_list(prices.values())
        return {name: price.currency() or None for name, price in prices.items()}

    async def save_budget(self, admin: Principal, budget_id: str | None, fields: Json) -> BudgetStatus:
        """Replaces a budget or, with no id, makes one."""
        await self._authorizer.authorize(admin, "server", "administer")
        wanted = _budget_from(fields)

        def save(db: Connection) -> BudgetStatus:
            before = wanted if budget_id is None else budgets.get(db, budget_id)
            budget = replace(wanted, budget_id=before.budget_id, created_at=before.created_at)
            budgets.save(db, budget)
            return _status(db, budget, budget.user_id)

        _audit("budget_saved", saved := await self._database.write(save), admin)
        return saved

    async def delete_budget(self, admin: Principal, budget_id: str) -> None:
        await self._authorizer.authorize(admin, "server", "administer")

        def delete(db: Connection) -> BudgetStatus:
            status = _status(db, budgets.get(db, budget_id), None)
            budgets.delete(db, budget_id)
            return status

        _audit("budget_deleted", await self._database.write(delete), admin)

    async def _whose(self, principal: Principal, of_everyone: bool) -> str | None:
        if of_everyone:
            await self._authorizer.authorize(principal, "server", "administer")
        return None if of_everyone else principal.user_id


def _summed(days: list[Json]) -> list[Json]:
    totals: dict[tuple[str, ...], Json] = {}
    zeros = dict.fromkeys((*COUNTS, "cost"), 0)
    for row in days:
        sums = totals.setdefault((row["email"], row["owner_id"], row["model"], row["currency"]), row | zeros)
        for name in zeros:
            sums[name] += row[name]
    return [totals[key] for key in sorted(totals)]


def _budget_from(fields: Json) -> Budget:
    """Checks what an admin sent, whose `amount` is in tokens or in whole units of a currency."""
    amount, is_money = fields["amount"], fields["unit"] != TOKENS
    if fields["user_id"] and fields["group_id"]:
        raise InvalidInputError("group_id", "give `user_id` or `group_id`, not both")
    if fields["user_id"] and fields["is_shared"]:
        raise InvalidInputError("is_shared", "one user's budget cannot be shared")
    if is_money and amount > _MAX_MONEY:
        raise InvalidInputError("amount", f"the limit is {_MAX_MONEY}").coded(
            "less_than_equal", le=_MAX_MONEY
        )
    if not is_money and amount != int(amount):
        raise InvalidInputError("amount", "tokens are a whole number").coded("tokens_not_whole")
    return replace(Budget(**fields), amount=round(amount * BILLION) if is_money else int(amount))


def _status(db: Connection, budget: Budget, user_id: str | None) -> BudgetStatus:
    status = BudgetStatus(budget, budgets.holder_of(db, budget), in_units(budget, budget.amount))
    if not (budget.is_shared or user_id):
        return status
    reserved, spent = budgets.reserved(db, budget, user_id), budgets.spent(db, budget, user_id)
    state: BudgetState = "ok"
    if spent >= budget.amount:
        state = "spent"
    elif (spent + reserved) / budget.amount >= budget.warn_at:
        state = "warning"
    return replace(status, spent=in_units(budget, spent), reserved=in_units(budget, reserved), state=state)


def _audit(event: str, status: BudgetStatus, admin: Principal) -> None:
    budget = status.budget
    audit(
        event,
        holder=status.holder or "everyone",
        amount=f"{status.amount} {budget.unit} a {budget.period}",
        shared=budget.is_shared,
        by=admin.email,
    )
