"""Schedules, which the API calls crons. Each tick starts a run as the user who last saved the schedule."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Protocol
from uuid import uuid4
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from sqlalchemy import Connection

from sika.auth.principal import Principal
from sika.config.channels import ChannelSettings
from sika.config.live import LiveConfig
from sika.config.settings import MultitaskStrategy
from sika.errors import InvalidInputError, NotFoundError, SikaError, UnavailableError
from sika.runtime.runs.request import RunRequest, RunSpec
from sika.services import deliveries
from sika.services.authorization import Action, Authorizer
from sika.services.runs import RunService
from sika.storage import assistants, crons, sql, threads
from sika.storage.database import Database
from sika.storage.records import Cron, Json, Page, Run, RunSummary, Visibility, now

logger = logging.getLogger(__name__)

_OWN_FIELDS = ("schedule", "timezone", "end_time", "enabled", "on_run_completed", "deliver_to")
_FILTERS = ("assistant_id", "thread_id", "enabled", "metadata")
_NOT_OF_THE_REQUEST = ("assistant_id", "metadata", "multitask_strategy")
_LASTING = ("owner_id", "created_at", "last_run_id", "delivery_error")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * SUN",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class ScheduleFields(Protocol):
    """A schedule as a front end has parsed it. It also has the fields of `_OWN_FIELDS`."""

    metadata: Json
    multitask_strategy: MultitaskStrategy | None

    @property
    def assistant(self) -> str: ...

    def request(self) -> RunRequest: ...


# An `Auth` handler edits a schedule in the form in which it was sent, so the service parses it afterwards.
Parser = Callable[[Json], ScheduleFields]


class _TickTakenError(Exception):
    """The schedule has been changed or deleted since it was found due."""


@dataclass(frozen=True)
class ScheduleService:
    _config: LiveConfig
    _authorizer: Authorizer
    _database: Database
    _runs: RunService

    async def create(self, principal: Principal, thread_id: str | None, sent: Json, parse: Parser) -> Cron:
        return await self._database.write(crons.add, await self.draft(principal, thread_id, sent, parse))

    async def draft(self, principal: Principal, thread_id: str | None, sent: Json, parse: Parser) -> Cron:
        """Authorizes and checks a new schedule, and gives it without storing it."""
        cron_id, metadata = str(uuid4()), dict(sent.get("metadata", {}))
        value: Json = {name: sent.get(name) for name in ("schedule", "end_time")}
        value |= {"cron_id": cron_id, "thread_id": thread_id, "user_id": principal.user_id}
        value |= {"metadata": dict(metadata), "payload": sent}
        await self._authorizer.authorize(principal, "crons", "create", value)
        fields = parse(value["payload"] | {"metadata": _metadata_left(value, metadata)})
        cron = await self._build(principal, cron_id, thread_id, fields)
        await self._check_destination(cron)
        return cron

    async def get(
        self, principal: Principal, cron_id: str, action: Action = "read", value: Json | None = None
    ) -> Cron:
        access = await self._authorizer.authorize(principal, "crons", action, value or {"cron_id": cron_id})
        owner_id = await self._authorizer.owner_of(access, "crons", cron_id)
        return await self._database.read(crons.get, owner_id, cron_id)

    async def search(self, principal: Principal, filters: Json, page: Page) -> list[Cron]:
        return await self._database.read(sql.page_as, Cron, await self._query(principal, filters), page)

    async def count(self, principal: Principal, filters: Json) -> int:
        return await self._database.read(sql.count, await self._query(principal, filters))

    async def last_runs(self, found: Iterable[Cron]) -> dict[str, RunSummary]:
        """Finds the run that each schedule started last, by the schedule's id."""
        return await self._database.read(crons.last_runs, [cron.cron_id for cron in found])

    async def preview(self, schedule: str, timezone: str) -> datetime:
        return await asyncio.to_thread(_first_tick, schedule, timezone, now())

    async def update(self, principal: Principal, cron_id: str, sent: Json, parse: Parser) -> Cron:
        """Changes a schedule. Pausing alone is not checked as a run is, so a broken one can be paused."""
        metadata, only_pauses = dict(sent.get("metadata", {})), sent == {"enabled": False}
        value: Json = {
            "cron_id": cron_id,
            "schedule": sent.get("schedule"),
            "metadata": dict(metadata),
            "payload": sent,
        }
        old = await self.get(principal, cron_id, "update", value)
        whole = old.payload | {name: getattr(old, name) for name in _OWN_FIELDS} | value["payload"]
        whole["metadata"] = old.metadata | _metadata_left(value, metadata)
        if only_pauses and not whole["enabled"]:
            changes: Json = {"enabled": False, "next_run_date": None, "updated_at": now()}
            changes["metadata"] = parse(whole).metadata
        else:
            new = await self._build(principal, cron_id, old.thread_id, parse(whole))
            changes = {name: item for name, item in sql.columns_of(new).items() if name not in _LASTING}
            if new.deliver_to != old.deliver_to:  # A bot that is off for now must not block other changes.
                await self._check_destination(new)
            if "deliver_to" in sent:
                changes["delivery_error"] = None
        return await self._database.write(
            lambda db: crons.update(db, crons.get(db, old.owner_id, cron_id, lock=True), **changes)
        )

    async def delete(self, principal: Principal, cron_id: str) -> None:
        await self._database.write(
            crons.delete, (await self.get(principal, cron_id, "delete")).owner_id, cron_id
        )

    async def fire_due(self) -> None:
        """Starts a run for each schedule that is due. A refusal uses the tick up, and is noted on it."""
        for cron in await self._database.read(crons.due):
            try:
                await self._fire(cron)
            except UnavailableError:
                raise
            except _TickTakenError:
                pass
            except (SikaError, ValueError) as error:
                logger.warning("Cron %s skipped a run: %s", cron.cron_id, error)
                refusal = error if isinstance(error, SikaError) else SikaError(str(error))
                await self._database.write(_skip_tick, self._config.settings.channels, cron, refusal)

    async def _fire(self, cron: Cron) -> None:
        def use_tick(db: Connection, run: Run) -> None:
            if not _use_tick(db, self._config.settings.channels, cron, run):
                raise _TickTakenError

        actor = await self._database.read(Principal.load, cron.actor_id, cron.actor_claims)
        await self._runs.start(actor, _spec_of(cron), use_tick)

    async def _build(
        self, principal: Principal, cron_id: str, thread_id: str | None, fields: ScheduleFields
    ) -> Cron:
        """Makes the record of a schedule. Raises what its runs would be refused with."""
        own, request = {name: getattr(fields, name) for name in _OWN_FIELDS}, fields.request()
        if thread_id and own["on_run_completed"] == "delete":
            raise InvalidInputError("on_run_completed", "only a cron without a thread deletes its threads")
        if own["deliver_to"] and not thread_id:
            # A temporary thread could be swept away before the chat app has taken its answer and files.
            if own["on_run_completed"] == "delete":
                raise InvalidInputError("on_run_completed", "a cron with `deliver_to` keeps its threads")
            own["on_run_completed"] = "keep"
        if request.input is None and thread_id is None:
            raise InvalidInputError("input", "each run starts on a new thread, and needs an input")
        if _is_blank(request.input):
            raise InvalidInputError("input", "the message is blank").coded("blank_prompt")
        spec = RunSpec(
            thread_id=thread_id or str(uuid4()),
            assistant_id=fields.assistant,
            request=request,
            metadata=fields.metadata,
        )
        allowed = await self._runs.authorize_start(principal, spec)
        if thread_id:
            await self._database.read(threads.get, allowed.owner_id, thread_id)
        await asyncio.to_thread(self._runs.validate, allowed)
        assistant_id = allowed.assistant.assistant_id
        cron = Cron(
            cron_id=cron_id,
            owner_id=principal.user_id,
            actor_id=principal.user_id,
            actor_claims=principal.stored_claims(),
            assistant_id=assistant_id,
            thread_id=thread_id,
            # Without the handler's changes, which it makes again at each tick.
            payload=request.model_dump(exclude_defaults=True)
            | {"assistant_id": assistant_id, "multitask_strategy": fields.multitask_strategy},
            metadata=allowed.spec.metadata,
            next_run_date=None,
            created_at=now(),
            updated_at=now(),
            **own,
        )
        return replace(cron, next_run_date=await asyncio.to_thread(next_tick, cron, now()))

    async def _check_destination(self, cron: Cron) -> None:
        if cron.deliver_to:
            settings = self._config.settings.channels
            await self._database.read(deliveries.destination, settings, cron.actor_id, cron.deliver_to)

    async def _query(self, principal: Principal, filters: Json) -> sql.Query:
        value = filters | {"metadata": dict(filters["metadata"] or {})}
        access = await self._authorizer.authorize(principal, "crons", "search", value)
        if named := await self._database.read(
            assistants.find, principal.user_id, filters["assistant_id"] or ""
        ):
            filters = filters | {"assistant_id": named.assistant_id}
        return crons.matching(access, **{name: filters[name] for name in _FILTERS})


def next_tick(cron: Cron, after: datetime) -> datetime | None:
    """Works out when a schedule is next due. It blocks, since it reads the time zone."""
    tick = _first_tick(cron.schedule, cron.timezone, after)
    return tick if cron.enabled and (cron.end_time is None or tick <= cron.end_time) else None


def fields_of(schedule: str) -> str:
    """Spells out a nickname such as `@daily`, and leaves any other schedule as it is."""
    return _NICKNAMES.get(schedule.strip().lower(), schedule)


def _first_tick(schedule: str, timezone: str, after: datetime) -> datetime:
    try:
        zone = ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        problem = "expected a name such as Europe/Berlin"
        raise InvalidInputError("timezone", problem).coded("unknown_timezone") from None
    try:
        return next(CronSim(fields_of(schedule), after.astimezone(zone))).astimezone(UTC)
    except (CronSimError, StopIteration) as error:
        problem = str(error).lower() or "it never comes"
        raise InvalidInputError(
            "schedule", f"{problem}; expected five fields, such as `0 9 * * MON-FRI`"
        ).coded("invalid_schedule") from None


def _is_blank(graph_input: Any) -> bool:
    """Whether an input is nothing but messages whose text is empty."""
    if not isinstance(graph_input, dict) or graph_input.keys() != {"messages"}:
        return False
    messages = graph_input["messages"]
    texts = [
        message.get("content") if isinstance(message, dict) else message
        for message in (messages if isinstance(messages, list) else [messages])
    ]
    return bool(texts) and all(isinstance(text, str) and not text.strip() for text in texts)


def _skip_tick(db: Connection, settings: ChannelSettings, seen: Cron, refusal: SikaError) -> None:
    """Notes a refusal on a schedule. One whose assistant is gone, as with a deleted user, is paused."""
    if assistants.owner_of(db, seen.assistant_id) is None:
        crons.pause_orphans(db, seen.assistant_id)
    else:
        _use_tick(db, settings, seen, refusal)


def _use_tick(db: Connection, settings: ChannelSettings, seen: Cron, outcome: Run | SikaError) -> bool:
    """Moves a schedule on to its next tick, unless someone else has. Missed ticks count as one."""
    try:
        cron = crons.get(db, seen.owner_id, seen.cron_id, lock=True)
    except NotFoundError:
        return False
    if is_unchanged := (cron.next_run_date, cron.updated_at) == (seen.next_run_date, seen.updated_at):
        if isinstance(outcome, Run):
            changes = {"last_run_id": outcome.run_id, **crons.error_columns(None)}
        else:
            changes = crons.error_columns(outcome)
        crons.update(db, cron, next_run_date=next_tick(cron, now()), **changes)
        deliveries.enqueue(db, settings, cron, outcome)
    return is_unchanged


def _spec_of(cron: Cron) -> RunSpec:
    kept = Visibility.LISTED if cron.on_run_completed == "keep" else Visibility.TEMPORARY
    request = {key: value for key, value in cron.payload.items() if key not in _NOT_OF_THE_REQUEST}
    return RunSpec(
        thread_id=cron.thread_id or str(uuid4()),
        assistant_id=cron.assistant_id,
        request=RunRequest(**request, background=True),
        metadata=cron.metadata | {"cron_id": cron.cron_id},
        strategy=cron.payload.get("multitask_strategy") or "enqueue",
        create_as=None if cron.thread_id else kept,
        is_unattended=True,
    )


def _metadata_left(value: Json, sent: Json) -> Json:
    """Merges the two places where a handler finds the metadata. Its change in either wins over `sent`."""
    changed = {key: item for key, item in value["metadata"].items() if (key, item) not in sent.items()}
    in_payload: Json = value["payload"].get("metadata", {})
    removed = sent.keys() - value["metadata"].keys()
    return {key: item for key, item in in_payload.items() if key not in removed} | changed
