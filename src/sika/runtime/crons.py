"""Runs on a schedule. A tick is used up in the transaction that admits its run, so it fires once."""

import logging
from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from sqlalchemy import Connection

from sika.errors import InvalidInputError, NotFoundError, SikaError, UnavailableError
from sika.runtime.graph_user import own_id, recalled
from sika.runtime.runs.lifecycle import Admission
from sika.runtime.runs.manager import RunManager
from sika.runtime.runs.request import RunRequest, RunSpec
from sika.storage import assistants, crons, threads, users
from sika.storage.database import Database
from sika.storage.records import Cron, User, Visibility, now

logger = logging.getLogger(__name__)

_NOT_OF_THE_REQUEST = ("assistant_id", "metadata", "multitask_strategy")


def next_tick(cron: Cron, after: datetime) -> datetime | None:
    """Blocks, since it reads the time zone."""
    try:
        zone = ZoneInfo(cron.timezone)
    except (KeyError, ValueError, OSError):
        raise InvalidInputError("timezone", "expected a name such as Europe/Berlin") from None
    try:
        tick = next(CronSim(cron.schedule, after.astimezone(zone))).astimezone(UTC)
    except (CronSimError, StopIteration) as error:
        problem = str(error).lower() or "it never comes"
        raise InvalidInputError(
            "schedule", f"{problem}; expected five fields, such as `0 9 * * MON-FRI`"
        ) from None
    return tick if cron.enabled and (cron.end_time is None or tick <= cron.end_time) else None


class Crons:
    def __init__(self, database: Database, runs: RunManager) -> None:
        self._database = database
        self._runs = runs

    def checked(self, db: Connection, user: User, cron: Cron) -> Cron:
        """With its next tick filled in. Raises what its runs would be refused with."""
        if cron.thread_id:
            threads.get(db, user.user_id, cron.thread_id)
        self._runs.vetted(db, user, _order(db, cron))
        return replace(cron, next_run_date=next_tick(cron, now()), updated_at=now())

    async def fire_due(self) -> None:
        for cron in await self._database.read(crons.due):
            try:
                if admission := await self._database.write(self._fire, cron):
                    self._runs.launch(admission)
            except UnavailableError:
                raise
            except SikaError as error:
                logger.warning("Cron %s skipped a run: %s", cron.cron_id, error)
                await self._database.write(_use_tick, cron, str(error))

    def _fire(self, db: Connection, seen: Cron) -> Admission | None:
        if (cron := _use_tick(db, seen, None)) is None:
            return None
        user = recalled(users.get(db, cron.owner_id), cron.visitor)
        if users.get(db, own_id(user)).is_disabled:
            return None
        return self._runs.admit(db, user, _order(db, cron))


def _use_tick(db: Connection, seen: Cron, error: str | None) -> Cron | None:
    """Ticks that were missed while no server ran count as one."""
    try:
        cron = crons.get(db, seen.owner_id, seen.cron_id, lock=True)
    except NotFoundError:
        return None
    if cron.next_run_date != seen.next_run_date:
        return None
    return crons.update(db, cron, next_run_date=next_tick(cron, now()), last_error=error)


def _order(db: Connection, cron: Cron) -> RunSpec:
    kept = Visibility.LISTED if cron.on_run_completed == "keep" else Visibility.TEMPORARY
    return RunSpec(
        thread_id=cron.thread_id or str(uuid4()),
        assistant_id=cron.assistant_id,
        # An admin's assistant may have stopped being shared, so only a handler's consent lasts.
        assistant_owner=assistants.owner_of(db, cron.assistant_id) if cron.visitor else None,
        request=RunRequest(
            **{key: value for key, value in cron.payload.items() if key not in _NOT_OF_THE_REQUEST},
            background=True,
        ),
        metadata=cron.metadata | {"cron_id": cron.cron_id},
        strategy=cron.payload.get("multitask_strategy") or "enqueue",
        create_as=None if cron.thread_id else kept,
    )
