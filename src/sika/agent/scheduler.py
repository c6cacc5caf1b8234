"""What the agent asks of the schedule service, which lies above it and so cannot be imported."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from pydantic import BaseModel

from sika.storage.records import Cron, Run


class Proposal(BaseModel):
    """A schedule as the user is shown it, before they confirm it."""

    prompt: str
    cron: str
    timezone: str
    deliver_to: str | None
    assistant_id: str
    agent_name: str | None  # of a custom agent
    next_run_date: datetime | None = None


class Scheduler(Protocol):
    async def propose(self, run: Run, prompt: str, cron: str) -> Proposal: ...

    async def create(self, run: Run, proposal: Proposal) -> Cron: ...


@dataclass
class SchedulerRef:
    """Holds the scheduler from start-up on. The services are made after the agent, since they run it."""

    current: Scheduler | None = None
