"""The stream by which a page follows what happens elsewhere."""

from fastapi import Response

from sika.api.dependencies import LONG_LIVED, Caller, Sika
from sika.api.responses import stream_response
from sika.api.routing import new_router

router = new_router("threads")


@router.get("/changes", dependencies=LONG_LIVED)
async def stream_changes(caller: Caller, sika: Sika) -> Response:
    """A `changed` event at once, and one whenever any of the caller's threads has changed."""
    return stream_response(sika, await sika.threads.changes(caller), {})
