"""Gives every refusal under /v1 the shape that OpenAI's libraries read, whichever layer made it."""

import orjson
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sika.api.custom_app import CustomRoutes
from sika.storage.records import Json

ROOT = "/v1"
# OpenAI's libraries send a request again after a 409, a 429 or a 5xx, unless they are told not to.
NO_RETRY = {"x-should-retry": "false"}

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def openai_error(status: int, message: str, code: str | None, param: str | None = None) -> Json:
    kind = _TYPES.get(status, "server_error" if status == 424 or status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


class OpenAIErrorsMiddleware:
    def __init__(self, app: ASGIApp, custom: CustomRoutes | None) -> None:
        self._app = app
        self._custom = custom

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and scope["path"].startswith(f"{ROOT}/")
        if not is_ours or (self._custom and self._custom.path_for(scope)):
            await self._app(scope, receive, send)
            return
        held: Message | None = None

        async def reshaping(message: Message) -> None:
            nonlocal held
            if (
                message.get("status", 0) >= 400
                and (b"content-type", b"application/json") in message["headers"]
            ):
                held = message
                return
            if held:  # A refusal's body comes in one piece.
                held["status"] = 400 if held["status"] == 422 else held["status"]
                message["body"] = orjson.dumps(_reshaped(held["status"], orjson.loads(message["body"])))
                MutableHeaders(scope=held)["content-length"] = str(len(message["body"]))
                await send(held)
            await send(message)

        await self._app(scope, receive, reshaping)


def _reshaped(status: int, ours: Json) -> Json:
    message = ours.get("message") or ours["detail"]
    return openai_error(status, message, ours.get("code"), ours.get("params", {}).get("field"))
