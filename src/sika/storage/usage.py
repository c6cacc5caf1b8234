"""The tokens that runs spend. A run's `usage` has an entry for each model and caller."""

from collections.abc import Iterable

from langchain_core.messages import BaseMessage
from sqlalchemy import Connection, select

from sika.storage import daily_usage, threads
from sika.storage.records import Json
from sika.storage.tables import runs

LEAD_AGENT, SUBAGENT, MIDDLEWARE = CALLERS = ("lead_agent", "subagent", "middleware")
# On a model call that is not part of the conversation.
ASIDE_TAG = "sika:aside"

# In the metadata of all that a sub-agent does.
SUBAGENT_MARK = "is_subagent"

_COUNTS = ("calls", "input_tokens", "output_tokens")


def model_of(metadata: Json | None) -> str:
    """From what LangChain tells a callback of a model call."""
    return str((metadata or {}).get("ls_model_name", "unknown"))


def of_reply(reply: BaseMessage, model: str, caller: str) -> Json:
    reported = getattr(reply, "usage_metadata", None) or {}
    return {
        "model": model,
        "caller": caller,
        "calls": 1,
        **{key: int(reported.get(key, 0)) for key in _COUNTS[1:]},
    }


def total(entries: Iterable[Json]) -> dict[str, int]:
    listed = list(entries)
    sums = {key: sum(entry[key] for entry in listed) for key in _COUNTS}
    return sums | {"total_tokens": sums["input_tokens"] + sums["output_tokens"]}


def combined(entries: Iterable[Json]) -> list[Json]:
    by_source: dict[tuple[str, str], Json] = {}
    for entry in entries:
        sums = by_source.setdefault((entry["model"], entry["caller"]), entry | dict.fromkeys(_COUNTS, 0))
        for key in _COUNTS:
            sums[key] += entry[key]
    return list(by_source.values())


def add_to_run(db: Connection, thread_id: str, run_id: str, entries: list[Json]) -> None:
    threads.lock(db, thread_id)
    if run := db.execute(select(runs.c.usage, runs.c.owner_id).where(runs.c.run_id == run_id)).first():
        db.execute(
            runs.update().where(runs.c.run_id == run_id).values(usage=combined([*run.usage, *entries]))
        )
        daily_usage.add(db, run.owner_id, entries)


def of_thread(db: Connection, owner_id: str, thread_id: str) -> list[list[Json]]:
    """The usage of each of its runs."""
    threads.get(db, owner_id, thread_id)
    return list(
        db.scalars(select(runs.c.usage).where(runs.c.owner_id == owner_id, runs.c.thread_id == thread_id))
    )
