"""The tokens and the money that are spent: by each run, and by each user and group on each day in UTC.

Deleting a thread or a user takes nothing off a day's count.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta

from langchain_core.messages import BaseMessage
from sqlalchemy import Connection, func, select, text

from sika.storage.records import CALLERS, COUNTS, Json, Run, Visibility, combined_usage, now
from sika.storage.sql import Query, upsert
from sika.storage.tables import daily_usage, runs, threads, users
from sika.storage.tables.spending import deleted_users

LEAD_AGENT, SUBAGENT, MIDDLEWARE = CALLERS
# On a model call that is not part of the conversation.
AUXILIARY_TAG = "sika:aside"
# In the metadata of all that a sub-agent does.
SUBAGENT_MARK = "is_subagent"

_SUMS = (*COUNTS, "cost")
_ADD = text(
    f"INSERT INTO daily_usage (owner_id, day, model, currency, {', '.join(_SUMS)}) "
    f"VALUES (:owner_id, :day, :model, :currency, {', '.join(f':{name}' for name in _SUMS)}) "
    "ON CONFLICT (owner_id, day, model, currency) DO UPDATE SET "
    + ", ".join(f"{name} = daily_usage.{name} + excluded.{name}" for name in _SUMS)
)
_ADD_TO_GROUPS = text(
    "INSERT INTO group_usage (group_id, day, currency, tokens, cost) "
    "SELECT group_id, :day, :currency, :tokens, :cost FROM group_members WHERE user_id = :owner_id "
    "ORDER BY group_id ON CONFLICT (group_id, day, currency) DO UPDATE SET "
    "tokens = group_usage.tokens + excluded.tokens, cost = group_usage.cost + excluded.cost"
)
_EMAIL = func.coalesce(users.c.email, deleted_users.c.email, daily_usage.c.owner_id).label("email")
_ROWS = (
    select(daily_usage, _EMAIL, users.c.user_id.is_(None).label("is_deleted"))
    .outerjoin(users, users.c.user_id == daily_usage.c.owner_id)
    .outerjoin(deleted_users, deleted_users.c.user_id == daily_usage.c.owner_id)
    .order_by(daily_usage.c.day, _EMAIL, daily_usage.c.model, daily_usage.c.currency)
)


def add_to_day(db: Connection, user_id: str, entries: Iterable[Json]) -> None:
    """Charges a user, and the groups that they are in now."""
    whose = {"owner_id": user_id, "day": now().date().isoformat()}
    # Always in one order, so that two transactions do not each hold a row that the other waits for.
    ordered = sorted(combined_usage(entries), key=lambda entry: (entry["currency"], entry["model"]))
    for entry in ordered:
        db.execute(_ADD, entry | whose)
    for entry in ordered:
        db.execute(_ADD_TO_GROUPS, entry | whose | {"tokens": entry["input_tokens"] + entry["output_tokens"]})


def keep_email(db: Connection, user_id: str) -> None:
    """Notes the email of a user who is about to be deleted, under which their spending stays in reports."""
    if email := db.scalar(select(users.c.email).where(users.c.user_id == user_id)):
        upsert(db, deleted_users, {"user_id": user_id}, {"email": email})


def of_month(db: Connection, owner_id: str | None, month: str) -> list[Json]:
    """A row for each day, user, model and currency. `month` is like 2026-01. With no owner, everyone's."""
    return _rows(db, _ROWS.where(daily_usage.c.day.between(f"{month}-01", f"{month}-31")), owner_id)


def months(db: Connection, owner_id: str | None) -> list[str]:
    """Lists the months in which anything was spent."""
    query = select(daily_usage.c.day).distinct()
    days = db.scalars(query.where(daily_usage.c.owner_id == owner_id) if owner_id else query)
    return sorted({f"{date.fromisoformat(day):%Y-%m}" for day in days})


def of_last_days(db: Connection, owner_id: str | None, days: int) -> list[Json]:
    """Rows like those of `of_month`. One user's also have `unlisted_tokens`."""
    before = (now().date() - timedelta(days=days)).isoformat()
    rows = _rows(db, _ROWS.where(daily_usage.c.day > before), owner_id)
    if owner_id:
        listed = _of_listed_runs(db, owner_id, days)
        for row in rows:
            spent = row["input_tokens"] + row["output_tokens"]
            row["unlisted_tokens"] = max(0, spent - listed[row["day"], row["model"], row["currency"]])
    return rows


def _rows(db: Connection, query: Query, owner_id: str | None) -> list[Json]:
    query = query.where(daily_usage.c.owner_id == owner_id) if owner_id else query
    return [row._asdict() for row in db.execute(query)]


def _of_listed_runs(db: Connection, user_id: str, days: int) -> Counter[tuple[str, str, str]]:
    """Sums the tokens that a user has paid for the runs in their list, by day, model and currency."""
    query = (
        select(func.coalesce(runs.c.ended_at, runs.c.updated_at), runs.c.usage)
        .join(threads)
        .where(
            runs.c.owner_id == user_id,
            runs.c.actor_id == user_id,
            runs.c.created_at > now() - timedelta(days=days + 1),
            threads.c.visibility != Visibility.DELETED,
        )
    )
    tokens = Counter[tuple[str, str, str]]()
    for charged_at, entries in db.execute(query):
        for entry in entries:
            key = charged_at.date().isoformat(), entry["model"], entry.get("currency", "")
            tokens[key] += entry["input_tokens"] + entry["output_tokens"]
    return tokens


def model_of(metadata: Json | None) -> str:
    """Reads the model's name from what LangChain tells a callback of a model call."""
    return str((metadata or {}).get("ls_model_name", "unknown"))


def of_reply(reply: BaseMessage, model: str, caller: str) -> Json:
    """Reads the usage that a provider reported. Cached tokens count as input, and reasoning as output."""
    reported = getattr(reply, "usage_metadata", None) or {}
    read, written = (reported.get(f"{side}_token_details") or {} for side in ("input", "output"))
    return {
        "model": model,
        "caller": caller,
        "calls": 1,
        "estimated_calls": 0,
        "input_tokens": int(reported.get("input_tokens", 0)),
        "output_tokens": int(reported.get("output_tokens", 0)),
        "cached_tokens": _detail(read, "cache_read"),
        "cache_write_tokens": _detail(read, "cache_creation", "5m_input_tokens", "1h_input_tokens"),
        "reasoning_tokens": _detail(written, "reasoning"),
    }


def _detail(details: Json, *endings: str) -> int:
    """Sums the counts with one of these endings. LangChain puts a tier or a lifetime into the name."""
    return sum(int(count or 0) for name, count in details.items() if name.endswith(endings))


def add_to_run(db: Connection, run: Run, entries: list[Json]) -> None:
    """Charges more usage to a run and its actor. The caller has locked the thread, and then read the run."""
    db.execute(
        runs.update().where(runs.c.run_id == run.run_id).values(usage=combined_usage([*run.usage, *entries]))
    )
    add_to_day(db, run.actor_id, entries)


def of_thread(db: Connection, owner_id: str, thread_id: str) -> list[list[Json]]:
    """Lists the usage of each of a thread's runs."""
    return list(
        db.scalars(select(runs.c.usage).where(runs.c.owner_id == owner_id, runs.c.thread_id == thread_id))
    )
