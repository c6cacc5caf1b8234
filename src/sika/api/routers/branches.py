"""The branches of a thread, which runs and edits from an earlier checkpoint leave behind."""

from pydantic import BaseModel, Field

from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.routing import new_router
from sika.api.schemas.common import Body, shown

router = new_router("branches", "/threads/{thread_id}/branches")


class ForkOut(BaseModel):
    seq: int = Field(description="The place in the transcript at which the branches begin.")
    message_ids: list[str] = Field(description="The first message of each branch, oldest branch first.")
    current: str | None = Field(description="The one in the transcript, or null if that ends before.")


class BranchIn(Body):
    message_id: str


@router.get("")
async def list_forks(thread_id: ThreadId, caller: Caller, sika: Sika) -> list[ForkOut]:
    """The places along the current transcript from which it went on in several ways."""
    return [ForkOut(**shown(fork, ForkOut)) for fork in await sika.threads.forks(caller, thread_id)]


@router.post("/switch", status_code=204)
async def switch_branch(thread_id: ThreadId, body: BranchIn, caller: Caller, sika: Sika) -> None:
    """Makes the branch that begins with a message the thread's state, with any pause or failure it had."""
    await sika.threads.switch_branch(caller, thread_id, body.message_id)
