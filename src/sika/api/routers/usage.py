"""The tokens that a thread has used. Each run's own are on the run."""

from pydantic import BaseModel

from sika.api.routing import new_router
from sika.api.schemas.runs import token_totals, tokens_by_caller
from sika.api.services import Caller, Sika, ThreadId
from sika.storage import usage

router = new_router("usage")


class ThreadUsage(BaseModel):
    thread_id: str
    total_runs: int
    llm_call_count: int
    total_tokens: int
    total_input_tokens: int
    total_output_tokens: int
    by_model: dict[str, dict[str, int]]
    by_caller: dict[str, int]


@router.get("/threads/{thread_id}/token-usage")
async def thread_usage(thread_id: ThreadId, user: Caller, sika: Sika) -> ThreadUsage:
    """As the providers reported them."""
    runs = await sika.database.read(usage.of_thread, user.user_id, thread_id)
    entries = usage.combined(entry for run in runs for entry in run)
    return ThreadUsage(
        thread_id=thread_id,
        total_runs=len(runs),
        by_model={
            entry["model"]: usage.total(e for e in entries if e["model"] == entry["model"])
            for entry in entries
        },
        by_caller=tokens_by_caller(entries),
        **token_totals(entries),
    )
