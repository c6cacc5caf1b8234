"""The tokens that are spent: by each run, for each model and caller, and by each user on each day in UTC.

Deleting a thread takes nothing off a day's count.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta

from langchain_core.messages import BaseMessage
from sqlalchemy import Connection, func, select, text

from sika.storage.records import CALLERS, COUNTS, Json, Run, Visibility, combined_usage, now
from sika.storage.tables import daily_usage, runs, threads, users

LEAD_AGENT, SUBAGENT, MIDDLEWARE = CALLERS
# On a model call that is not part of the conversation.
AUXILIARY_TAG = "sika:aside"
# In the metadata of all that a sub-agent does.
SUBAGENT_MARK = "is_subagent"

_ADD = text(
    f"INSERT INTO daily_usage (owner_id, day, model, {', '.join(COUNTS)}) "
    f"SELECT user_id, :day, :model, {', '.join(f':{name}' for name in COUNTS)} "
    "FROM users WHERE user_id = :owner_id "  # A run on another's thread may end after its actor is deleted.
    "ON CONFLICT (owner_id, day, model) DO UPDATE SET "
    + ", ".join(f"{name} = daily_usage.{name} + excluded.{name}" for name in COUNTS)
)


def _day(ago: int = 0) -> str:
    return (now().date() - timedelta(days=ago)).isoformat()


def add_to_day(db: Connection, user_id: str, entries: Iterable[Json]) -> None:
    for entry in entries:
        db.execute(_ADD, entry | {"owner_id": user_id, "day": _day()})


def spent_today(db: Connection, owner_id: str) -> int:
    spent = func.sum(daily_usage.c.input_tokens + daily_usage.c.output_tokens)
    return int(
        db.scalar(select(spent).where(daily_usage.c.owner_id == owner_id, daily_usage.c.day == _day())) or 0
    )


def of_last_days(db: Connection, owner_id: str | None, days: int) -> list[Json]:
    """A row for each user, day and model. With no owner, everyone's, and without `unlisted_tokens`."""
    query = select(daily_usage, users.c.email).join(users).where(daily_usage.c.day > _day(ago=days))
    if owner_id:
        query = query.where(daily_usage.c.owner_id == owner_id)
    rows = [row._asdict() for row in db.execute(query.order_by(daily_usage.c.day, users.c.email))]
    if owner_id:
        listed = _of_listed_runs(db, owner_id, days)
        for row in rows:
            spent = row["input_tokens"] + row["output_tokens"]
            row["unlisted_tokens"] = max(0, spent - listed[row["day"], row["model"]])
    return rows


def _of_listed_runs(db: Connection, user_id: str, days: int) -> Counter[tuple[str, str]]:
    """Sums the tokens that a user has paid for the runs in their list, by day and model."""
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
    tokens = Counter[tuple[str, str]]()
    for charged_at, entries in db.execute(query):
        for entry in entries:
            day = charged_at.date().isoformat()
            tokens[day, entry["model"]] += entry["input_tokens"] + entry["output_tokens"]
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
