"""Hands a JSON-RPC request, once Sika has admitted it, to the library of its protocol."""

from typing import Annotated

from fastapi import Body
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sika.api.authentication import replaying
from sika.api.errors import response_to
from sika.api.responses import TokenCheck
from sika.errors import AuthError
from sika.runtime import wire
from sika.storage.records import Json

JsonRpcBody = Annotated[Json, Body(description="A JSON-RPC 2.0 request.")]


class LibraryResponse(Response):
    """Lets an ASGI app answer. It gets the body that the route has read within Sika's limits."""

    def __init__(self, app: ASGIApp, body: Json) -> None:
        super().__init__()
        self._app = app
        self._body = body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token, has_begun = TokenCheck(scope), False

        async def sending(message: Message) -> None:
            nonlocal has_begun
            await token.before_sending()
            await send(message)
            has_begun = True

        # Without its length, which no longer fits the body.
        headers = [pair for pair in scope["headers"] if pair[0] != b"content-length"]
        try:
            await self._app(
                {**scope, "headers": headers}, replaying(wire.encode(self._body), receive), sending
            )
        except* AuthError:
            if not has_begun:
                await response_to(AuthError("token_invalid", "The token is not valid."))(scope, receive, send)
