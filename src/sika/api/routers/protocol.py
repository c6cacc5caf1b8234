"""The thread-scoped protocol: a route for commands, a route for events, and a WebSocket for both."""

from fastapi import Response, WebSocket

from sika.api.commands import ProtocolCommand, carry_out
from sika.api.dependencies import LONG_LIVED, Caller, Sika, ThreadId
from sika.api.responses import JsonResponse, stream_response
from sika.api.routing import LangGraphRoute, new_router
from sika.api.thread_socket import ThreadSocket
from sika.runtime.streaming.protocol import Cursor, Subscription

router = new_router("protocol", "/threads/{thread_id}", LangGraphRoute)


@router.post("/commands")
async def send_command(thread_id: ThreadId, body: ProtocolCommand, caller: Caller, sika: Sika) -> Response:
    """A refused command is an answer of the type `error`, with status 200."""
    return JsonResponse(await carry_out(sika, caller, thread_id, body))


@router.post("/stream/events", dependencies=LONG_LIVED)
async def stream_events(thread_id: ThreadId, body: Subscription, caller: Caller, sika: Sika) -> Response:
    """Stays open across runs. The thread need not exist yet."""
    return stream_response(sika, await sika.threads.subscribe(caller, thread_id, [Cursor(body)]), {})


@router.websocket("/stream/events", dependencies=LONG_LIVED)
async def open_socket(thread_id: ThreadId, socket: WebSocket, caller: Caller, sika: Sika) -> None:
    """Carries both commands and events. It is refused with the status that the stream would be."""
    await sika.threads.find(caller, thread_id)
    await ThreadSocket(sika, socket, thread_id).serve()
