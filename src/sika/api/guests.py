"""Shows a request to the authenticator of a langgraph.json."""

from contextlib import suppress

import orjson
from fastapi.routing import iter_route_contexts
from starlette.requests import HTTPConnection, Request
from starlette.types import Message, Receive, Scope

from sika.api.credentials import AUTH_ROUTES
from sika.api.routing import whole_body
from sika.api.services import services_of
from sika.storage.records import User

# A guest must not get a token of ours, nor reach assistants by a route that has no handler.
_OURS_ALONE = (f"/api{AUTH_ROUTES}", "/api/agents", "/api/channels")


def is_open_to_guests(request: HTTPConnection) -> bool:
    wants = services_of(request.scope).policy.wants
    return (
        wants is not None
        and request.scope["type"] == "http"
        and not request.scope["path"].startswith(_OURS_ALONE)
    )


async def admit_guest(connection: HTTPConnection, receive: Receive) -> tuple[User, Receive]:
    sika, scope = services_of(connection.scope), connection.scope
    body, parsed, wants = None, None, sika.policy.wants or set()
    is_upload = connection.headers.get("content-type", "").startswith("multipart/")
    if {"body", "request"} & wants and not is_upload:
        body = await whole_body(Request(scope, receive))
        with suppress(orjson.JSONDecodeError):
            parsed = orjson.loads(body)
    path_params = _path_params(scope) if {"path_params", "request"} & wants else {}
    offered = {
        "request": Request({**scope, "path_params": path_params}, _replaying(body or b"", receive)),
        "scope": scope,
        "body": parsed,
        "path": scope["path"].removeprefix("/api"),
        "method": scope["method"],
        "path_params": path_params,
        "query_params": dict(connection.query_params),
        "headers": dict(scope["headers"]),
        "authorization": connection.headers.get("authorization"),
    }
    return await sika.policy.authenticate(offered), receive if body is None else _replaying(body, receive)


def _path_params(scope: Scope) -> dict[str, str]:
    """The request has not been routed yet."""
    for route in iter_route_contexts(scope["app"].routes):
        if scope["method"] in (route.methods or ()) and (found := route.path_regex.match(scope["path"])):
            return dict(found.groupdict())
    return {}


def _replaying(body: bytes, receive: Receive) -> Receive:
    unsent: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unsent.pop() if unsent else await receive()

    return replay
