"""Budgets in tokens or money. Admins set them, and each user sees those that they are held to."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from sika.api.authentication import AUTH_ROUTES
from sika.api.dependencies import THREAD_ID_PATTERN, Admin, Caller, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Body, shown
from sika.services.spending import BudgetState, BudgetStatus

router = new_router("budgets")

_Id = Annotated[str, StringConstraints(pattern=THREAD_ID_PATTERN)]


class BudgetIn(Body):
    """With neither a user nor a group, it is for everyone."""

    user_id: _Id | None = None
    group_id: _Id | None = None
    is_shared: bool = Field(default=False, description="The amount is for all together, and not for each.")
    unit: str = Field(pattern="^(tokens|[A-Z]{3})$", description="`tokens`, or a currency such as `USD`.")
    amount: float = Field(ge=0, le=10**15, strict=True)
    period: Literal["day", "month"] = "month"
    warn_at: float = Field(default=0.8, gt=0, le=1, description="The fraction from which users are warned.")


class BudgetOut(BaseModel):
    budget_id: str
    user_id: str | None
    group_id: str | None
    holder: str | None = Field(description="The user's email or the group's name. Null for everyone.")
    is_shared: bool
    unit: str
    amount: float
    period: Literal["day", "month"]
    warn_at: float
    spent: float | None = Field(description="Null in an admin's list, where each member has their own count.")
    reserved: float | None = Field(description="By the runs in progress, on top of `spent`.")
    state: BudgetState | None
    resets_on: date = Field(description="At 00:00 UTC.")


class OwnBudgets(BaseModel):
    budgets: list[BudgetOut]


class BudgetList(OwnBudgets):
    currencies: dict[str, str | None] = Field(
        description="That of each model's price, or null. A budget in money counts only its own currency."
    )


def _shown(status: BudgetStatus) -> BudgetOut:
    return BudgetOut(**shown(status.budget, BudgetOut, **vars(status), resets_on=status.budget.resets_on()))


@router.get(f"{AUTH_ROUTES}/me/budgets")
async def own_budgets(caller: Caller, sika: Sika) -> OwnBudgets:
    """The budgets that the caller is held to, with `limits.daily_tokens` among them if it is set."""
    return OwnBudgets(budgets=[*map(_shown, await sika.spending.own_budgets(caller))])


@router.get("/budgets")
async def list_budgets(admin: Admin, sika: Sika) -> BudgetList:
    found = await sika.spending.every_budget(admin)
    return BudgetList(budgets=[*map(_shown, found)], currencies=await sika.spending.currencies())


@router.post("/budgets", status_code=201)
async def add_budget(body: BudgetIn, admin: Admin, sika: Sika) -> BudgetOut:
    return _shown(await sika.spending.save_budget(admin, None, body.model_dump()))


@router.put("/budgets/{budget_id}")
async def replace_budget(budget_id: str, body: BudgetIn, admin: Admin, sika: Sika) -> BudgetOut:
    return _shown(await sika.spending.save_budget(admin, budget_id, body.model_dump()))


@router.delete("/budgets/{budget_id}", status_code=204)
async def delete_budget(budget_id: str, admin: Admin, sika: Sika) -> None:
    await sika.spending.delete_budget(admin, budget_id)
