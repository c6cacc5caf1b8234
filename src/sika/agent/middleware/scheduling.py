"""Lets the model propose a schedule, which is made only once the user has confirmed it.

The pause has the form of an approval, so every front end that can answer one can answer this.
"""

from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import ToolCall, ToolMessage
from langgraph.types import interrupt
from pydantic import ValidationError

from sika.agent.context import run_context
from sika.agent.messages import tool_error
from sika.agent.middleware.approval import with_edit
from sika.agent.middleware.base import Offering
from sika.agent.scheduler import Proposal, SchedulerRef
from sika.agent.tools.definitions import as_tool
from sika.errors import InvalidInputError
from sika.storage import threads
from sika.storage.database import Database
from sika.storage.records import Cron, Json

SCHEDULE_TOOL = "create_schedule"
_EDITABLE = ("prompt", "cron", "timezone", "deliver_to")


class Scheduling(Offering):
    def __init__(self, database: Database, scheduler: SchedulerRef) -> None:
        self._database = database
        self._scheduler = scheduler
        super().__init__(as_tool(self.create_schedule))

    def is_offered(self) -> bool:
        """Only a user can ask for one, so neither a sub-agent nor a run that nobody attends gets the tool."""
        context = run_context()
        is_attended = not context.namespace and context.run is not None and not context.run.is_unattended
        return is_attended and self._scheduler.current is not None

    async def create_schedule(self, prompt: str, cron: str, runtime: ToolRuntime[Any, Any]) -> ToolMessage:
        """Repeat a self-contained prompt, in local time."""
        run, scheduler = run_context().run, self._scheduler.current
        assert run
        assert scheduler
        call = ToolCall(name=SCHEDULE_TOOL, args={"prompt": prompt, "cron": cron}, id=runtime.tool_call_id)
        proposal = await self._shown(call) or await scheduler.propose(run, prompt, cron)
        match interrupt(_question(call, proposal)):
            case {"decisions": [{"type": "approve"}]}:
                return _result(call, await scheduler.create(run, proposal))
            case {"decisions": [{"type": "edit", "edited_action": {"args": dict(edited)}}]}:
                return with_edit(
                    _result(call, await scheduler.create(run, _edited(proposal, edited))), edited
                )
            case {"decisions": [{"message": str(reason)}]} if reason:
                why = f"They said: {reason}"
            case _:
                why = "Do not propose it again unless they ask."
        return tool_error(call, f"The user rejected this schedule, so it was not made. {why}", "rejected")

    async def _shown(self, call: ToolCall) -> Proposal | None:
        """Finds the proposal that the thread waits on for this call.

        A resumed tool starts over, in a run that may come from another app, with another zone or agent. What
        is made has to be what the user saw.
        """
        thread = await self._database.read(threads.by_id, run_context().thread_id)
        for found in thread.open_interrupts if thread else ():
            if (proposal := proposal_in(found["value"])) and found["value"] == _question(call, proposal):
                return proposal
        return None


def proposal_in(question: Any) -> Proposal | None:
    """Reads the schedule that an interrupt's value asks about, if it is that kind."""
    match question:
        case {"action_requests": [{"name": name}], "schedule": dict(fields)} if name == SCHEDULE_TOOL:
            return Proposal.model_validate(fields)
    return None


def _question(call: ToolCall, proposal: Proposal) -> Json:
    return {
        "action_requests": [
            {"name": call["name"], "args": call["args"], "description": "Make this schedule?"}
        ],
        "review_configs": [{"action_name": call["name"], "allowed_decisions": ["approve", "edit", "reject"]}],
        "tool_call_id": call["id"],
        "schedule": proposal.model_dump(mode="json"),
    }


def _edited(proposal: Proposal, args: Json) -> Proposal:
    try:
        return Proposal(**proposal.model_dump() | {name: args[name] for name in _EDITABLE if name in args})
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInputError(str(first["loc"][0]), first["msg"]) from None


def _result(call: ToolCall, cron: Cron) -> ToolMessage:
    where = "to the user's chat app" if cron.deliver_to else "as a new chat"
    return ToolMessage(
        f"The user confirmed, and it is scheduled for `{cron.schedule}` in {cron.timezone}. Each result "
        f"comes {where}. They can change or stop it in the web app, under Settings, Scheduled runs.",
        tool_call_id=call["id"],
        name=call["name"],
        artifact={"cron_id": cron.cron_id},
    )
