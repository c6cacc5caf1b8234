"""The tokens that each user spends on each day, in UTC. Deleting a thread takes nothing off.

The tokens that runs spend. A run's `usage` has an entry for each model and caller.
"""

from collections.abc import Iterable
from datetime import timedelta

from langchain_core.messages import BaseMessage
from sqlalchemy import Connection, func, select, text

from sika.storage import threads
from sika.storage.records import Json, now
from sika.storage.tables import daily_usage, runs, users

COUNTS = tuple(column.name for column in daily_usage.columns if not column.primary_key)

_ADD = text(
    f"INSERT INTO daily_usage (owner_id, day, model, {', '.join(COUNTS)}) "
    f"VALUES (:owner_id, :day, :model, {', '.join(f':{name}' for name in COUNTS)}) "
    "ON CONFLICT (owner_id, day, model) DO UPDATE SET "
    + ", ".join(f"{name} = daily_usage.{name} + excluded.{name}" for name in COUNTS)
)


def _day(ago: int = 0) -> str:
    return (now().date() - timedelta(days=ago)).isoformat()


def add(db: Connection, owner_id: str, entries: Iterable[Json]) -> None:
    for entry in entries:
        db.execute(_ADD, entry | {"owner_id": owner_id, "day": _day()})


def spent_today(db: Connection, owner_id: str) -> int:
    spent = func.sum(daily_usage.c.input_tokens + daily_usage.c.output_tokens)
    return int(
        db.scalar(select(spent).where(daily_usage.c.owner_id == owner_id, daily_usage.c.day == _day())) or 0
    )


def of_last_days(db: Connection, owner_id: str | None, days: int) -> list[Json]:
    """A row for each user, day and model. With no owner, everyone's."""
    query = select(daily_usage, users.c.email).join(users).where(daily_usage.c.day > _day(ago=days))
    if owner_id:
        query = query.where(daily_usage.c.owner_id == owner_id)
    return [row._asdict() for row in db.execute(query.order_by(daily_usage.c.day, users.c.email))]


LEAD_AGENT, SUBAGENT, MIDDLEWARE = CALLERS = ("lead_agent", "subagent", "middleware")
# On a model call that is not part of the conversation.
AUXILIARY_TAG = "sika:aside"

# In the metadata of all that a sub-agent does.
SUBAGENT_MARK = "is_subagent"


def model_of(metadata: Json | None) -> str:
    """From what LangChain tells a callback of a model call."""
    return str((metadata or {}).get("ls_model_name", "unknown"))


def of_reply(reply: BaseMessage, model: str, caller: str) -> Json:
    """As the provider reported it. Cached tokens are part of the input, and reasoning of the output."""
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
    """LangChain puts a service tier or a cache's lifetime into the name of a count."""
    return sum(int(count or 0) for name, count in details.items() if name.endswith(endings))


def total(entries: Iterable[Json]) -> dict[str, int]:
    listed = list(entries)
    sums = {key: sum(entry.get(key, 0) for entry in listed) for key in COUNTS}
    return sums | {"total_tokens": sums["input_tokens"] + sums["output_tokens"]}


def combined(entries: Iterable[Json]) -> list[Json]:
    by_source: dict[tuple[str, str], Json] = {}
    for entry in entries:
        sums = by_source.setdefault((entry["model"], entry["caller"]), entry | dict.fromkeys(COUNTS, 0))
        for key in COUNTS:
            sums[key] += entry.get(key, 0)  # An entry from an earlier release has fewer.
    return list(by_source.values())


def add_to_run(db: Connection, thread_id: str, run_id: str, entries: list[Json]) -> None:
    threads.lock(db, thread_id)
    if run := db.execute(select(runs.c.usage, runs.c.owner_id).where(runs.c.run_id == run_id)).first():
        db.execute(
            runs.update().where(runs.c.run_id == run_id).values(usage=combined([*run.usage, *entries]))
        )
        add(db, run.owner_id, entries)


def of_thread(db: Connection, owner_id: str, thread_id: str) -> list[list[Json]]:
    """The usage of each of its runs."""
    threads.get(db, owner_id, thread_id)
    return list(
        db.scalars(select(runs.c.usage).where(runs.c.owner_id == owner_id, runs.c.thread_id == thread_id))
    )
