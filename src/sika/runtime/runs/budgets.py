"""Holds users to their budgets: when a run is admitted, and before each of its model calls."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from sqlalchemy import Connection

from sika.config.live import LiveConfig
from sika.config.settings import LimitSettings
from sika.errors import LimitError
from sika.models.prices import BILLION, costs_of
from sika.runtime.runs.limits import BudgetSpentError, OverBudgetError, lock_limits
from sika.runtime.runs.meter import Meter
from sika.storage import budgets, runs
from sika.storage.budgets import TOKENS, Budget
from sika.storage.database import Database
from sika.storage.records import Run, total_usage
from sika.storage.sql import lock_name

# The id of the budget that this setting stands for.
DAILY_TOKENS = "limits.daily_tokens"
# How often, at most, a run whose actor has no budget looks whether one has been set.
_RECHECK_SECONDS = 1


def budgets_of(db: Connection, user_id: str, limits: LimitSettings) -> list[Budget]:
    daily = (
        [Budget(TOKENS, limits.daily_tokens, "day", budget_id=DAILY_TOKENS)] if limits.daily_tokens else []
    )
    return [*daily, *budgets.that_apply(db, user_id)]


def require_budgets(
    db: Connection,
    user_id: str,
    held_to: Sequence[Budget],
    run_id: str = "",
    used: Mapping[str, int] | None = None,
) -> None:
    """Raises if a budget is spent, counting what other runs have reserved. `run_id` has `used`, by unit."""
    for budget in held_to:
        # In this order, a run that ends in between counts twice rather than not at all.
        reserved = budgets.reserved(db, budget, user_id, run_id)
        spent = (used or {}).get(budget.unit, 0) + budgets.spent(db, budget, user_id)
        if spent + reserved >= budget.amount:
            raise _refusal(budget, is_spent=spent >= budget.amount)


def in_units(budget: Budget, amount: int) -> float:
    """Turns an amount as it is stored into tokens, or into whole units of the budget's currency."""
    return amount if budget.unit == TOKENS else amount / BILLION


def _refusal(budget: Budget, *, is_spent: bool) -> LimitError:
    if budget.budget_id == DAILY_TOKENS:
        if is_spent:
            return BudgetSpentError(
                "You have used today's tokens (limits.daily_tokens). The count starts again at 00:00 UTC."
            )
        return BudgetSpentError(
            "Your runs in progress need the rest of today's tokens (limits.daily_tokens)."
        ).coded("budget_reserved")
    whose, resets_on = "the shared" if budget.is_shared else "your", budget.resets_on().isoformat()
    named = f"{whose} budget of {in_units(budget, budget.amount):,.15g} {budget.unit} a {budget.period}"
    if is_spent:
        problem = f"Nothing is left of {named}. It starts again on {resets_on} at 00:00 UTC."
        return OverBudgetError(problem).coded("over_budget", resets_on=resets_on)
    return OverBudgetError(f"The runs in progress need the rest of {named}.").coded("over_budget_reserved")


@dataclass(eq=False)
class BudgetGuard(BaseCallbackHandler):
    """Refuses a model call once one of the actor's budgets is spent.

    Before each call it reserves, in the database, what the attempt has used plus the call's estimated input.
    So runs share a budget, on whichever nodes they are. LangChain calls it in an OS thread.

    With no budget it is inline and idle, since LangChain makes a task for each token that any other handler
    might want. It then wakes only after a tool, for the next call, to see whether a budget has been set.
    """

    _config: LiveConfig
    _database: Database
    _run: Run
    _meter: Meter
    _has_budget: bool
    _checked_at: float = field(default_factory=time.monotonic)

    raise_error = True
    ignore_llm = ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __post_init__(self) -> None:
        self.run_inline = not self._has_budget

    @property
    def ignore_chat_model(self) -> bool:
        return self.run_inline

    def on_chat_model_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        run, (tokens, costs), wanted = self._run, self._used(without=run_id), self._used()

        def reserve(db: Connection) -> bool:
            if not (held_to := budgets_of(db, run.actor_id, self._config.settings.limits)):
                return False
            lock_limits(db, run.actor_id)
            for budget_id in sorted(budget.budget_id for budget in held_to if budget.is_shared):
                lock_name(db, f"budget {budget_id}")
            require_budgets(db, run.actor_id, held_to, run.run_id, {TOKENS: tokens, **costs})
            runs.reserve(db, run, *wanted)
            return True

        try:
            self._has_budget, self._checked_at = self._database.write_blocking(reserve), time.monotonic()
        except Exception:
            self._meter.forget(run_id)  # The call is not made.
            raise
        self.run_inline = not self._has_budget

    def on_tool_start(self, *_: Any, **__: Any) -> None:
        """Puts the reported usage in place of the estimate, which would stand while the tool runs."""
        if self._has_budget:
            self._database.write_blocking(runs.reserve, self._run, *self._used())

    def on_tool_end(self, *_: Any, **__: Any) -> None:
        if time.monotonic() - self._checked_at >= _RECHECK_SECONDS:
            self.run_inline = False

    def _used(self, without: UUID | None = None) -> tuple[int, dict[str, int]]:
        entries = self._meter.entries_blocking(without)
        return total_usage(entries)["total_tokens"], dict(costs_of(entries))
