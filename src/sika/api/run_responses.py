"""The ways to follow runs over HTTP: as events, or by waiting for a result."""

from collections.abc import AsyncIterator, Collection
from functools import partial

from sika.api.responses import EVENT_STREAM, LongResponse
from sika.api.services import Services
from sika.runtime import wire
from sika.runtime.bridge import Event
from sika.runtime.request import StreamMode
from sika.storage.records import Run, User


def run_headers(run: Run, rejoin_at: str) -> dict[str, str]:
    # Clients append Location to their own base URL, so it has no prefix.
    path = f"/threads/{run.thread_id}/runs/{run.run_id}"
    return {"Content-Location": f"/api{path}", "Location": f"{path}/{rejoin_at}"}


def events_response(
    sika: Services,
    user: User,
    run: Run,
    *,
    cancel_on_disconnect: bool,
    modes: Collection[StreamMode] = (),
    last_event_id: str | None = None,
) -> LongResponse:
    headers = run_headers(run, "stream")
    if modes:
        headers["Location"] += "?" + "&".join(f"stream_mode={mode}" for mode in dict.fromkeys(modes))
    events = _frames(sika.follower.events(run, modes, last_event_id))
    return _follow(sika, user, run, events, EVENT_STREAM, headers, cancel_on_disconnect)


def result_response(sika: Services, user: User, run: Run, *, cancel_on_disconnect: bool) -> LongResponse:
    async def result() -> AsyncIterator[bytes]:
        yield wire.encode(await sika.follower.result(run))

    return _follow(
        sika, user, run, result(), "application/json", run_headers(run, "join"), cancel_on_disconnect
    )


def open_ended_response(
    sika: Services, batches: AsyncIterator[list[Event]], headers: dict[str, str]
) -> LongResponse:
    seconds = sika.config.settings.server.heartbeat_seconds
    return LongResponse(_frames(batches), EVENT_STREAM, headers=headers, heartbeat_seconds=seconds)


async def _frames(batches: AsyncIterator[list[Event]]) -> AsyncIterator[bytes]:
    async for batch in batches:
        if batch:
            yield b"".join([event.frame for event in batch])


def _follow(
    sika: Services,
    user: User,
    run: Run,
    content: AsyncIterator[bytes],
    media_type: str,
    headers: dict[str, str],
    cancel_on_disconnect: bool,
) -> LongResponse:
    return LongResponse(
        content,
        media_type,
        headers=headers,
        heartbeat_seconds=sika.config.settings.server.heartbeat_seconds,
        on_disconnect=partial(sika.runs.cancel_if_active, user, run) if cancel_on_disconnect else None,
    )
