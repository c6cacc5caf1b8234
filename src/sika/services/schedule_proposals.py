"""Checks and makes the schedules that the agent proposes, as the run's actor would through the API."""

import re
from dataclasses import dataclass

from pydantic import ValidationError

from sika.agent.scheduler import Proposal
from sika.auth.principal import Principal
from sika.errors import ForbiddenError, InvalidInputError, spell_key
from sika.runtime.runs.request import RunRequest
from sika.services.schedules import Parser, ScheduleFields, ScheduleService, fields_of
from sika.storage import assistants, crons
from sika.storage.database import Database
from sika.storage.records import SYSTEM_OWNER, Cron, Json, Run

# As in a crontab. An argument of its own would tempt the model to guess a zone that the user's app has given.
_WITH_ZONE = re.compile(r"\s*(?:CRON_)?TZ=(\S+)\s+(.*)", re.S)


@dataclass(frozen=True)
class ScheduleProposals:
    _database: Database
    _schedules: ScheduleService
    _parse: Parser

    async def propose(self, run: Run, prompt: str, cron: str) -> Proposal:
        """Fills in what the model left open, and raises what saving the schedule would."""
        timezone, cron = found.groups() if (found := _WITH_ZONE.fullmatch(cron)) else ("", cron)
        if len((expression := fields_of(cron)).split()) != 5:
            raise InvalidInputError("cron", "expected five fields, such as `0 9 * * MON-FRI`")
        link_id = run.metadata.get("connection_id")
        if "channel" in run.metadata and not link_id:
            raise ForbiddenError(
                "This sender has no account to which results could go, or in which to stop a schedule. "
                "Tell them to link one first, under Settings, Channels in the web app."
            )
        agent = await self._database.read(assistants.find, run.actor_id, run.assistant_id)
        proposal = Proposal(
            prompt=prompt,
            cron=expression,
            timezone=timezone or await self._timezone_of(run),
            deliver_to=str(link_id) if link_id else None,
            assistant_id=run.assistant_id,
            agent_name=agent.name if agent and agent.owner_id != SYSTEM_OWNER else None,
        )
        draft = await self._schedules.draft(await self._actor(run), None, _as_sent(proposal), self._parsed)
        return proposal.model_copy(update={"next_run_date": draft.next_run_date})

    async def create(self, run: Run, proposal: Proposal) -> Cron:
        return await self._schedules.create(await self._actor(run), None, _as_sent(proposal), self._parsed)

    async def _timezone_of(self, run: Run) -> str:
        """Takes the zone that the user's app gave, or else that of their last schedule. It never guesses."""
        request = RunRequest.of(run)
        given = (request.config.configurable | request.context).get("timezone")
        if zone := given or await self._database.read(crons.latest_timezone, run.actor_id):
            return str(zone)
        raise InvalidInputError(
            "cron", "the user's time zone is not known. Ask, and put it first: `CRON_TZ=Asia/Tokyo 0 9 * * *`"
        )

    async def _actor(self, run: Run) -> Principal:
        return await self._database.read(Principal.load, run.actor_id, run.actor_claims)

    def _parsed(self, sent: Json) -> ScheduleFields:
        try:
            return self._parse(sent)
        except ValidationError as error:
            first = error.errors()[0]
            raise InvalidInputError(spell_key(first["loc"]), first["msg"]) from None


def _as_sent(proposal: Proposal) -> Json:
    """Gives the body that the web app's form would send."""
    return {
        "assistant_id": proposal.assistant_id,
        "input": {"messages": [{"role": "user", "content": proposal.prompt}]},
        "schedule": proposal.cron,
        "timezone": proposal.timezone,
        "on_run_completed": "keep",
        "deliver_to": proposal.deliver_to,
    }
