"""Reads JSON and form bodies within the stated limits, before FastAPI sees them."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from functools import cached_property
from typing import Any, Literal

import orjson
from fastapi import APIRouter, Request, Response, params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.requests import ClientDisconnect

from sika.api.dependencies import Services, services_of
from sika.errors import InvalidInputError, TooLargeError

MAX_JSON_DEPTH = 64

_MAX_FORM_BYTES = 16 * 1024
_PARSE_IN_THREAD_BYTES = 256 * 1024


def new_router(
    tag: str, prefix: str = "", route_class: type["LimitedRoute"] | None = None, *, root: str = "/api"
) -> APIRouter:
    return APIRouter(prefix=root + prefix, tags=[tag], route_class=route_class or LimitedRoute)


def unknown_fields(sika: Services) -> Literal["ignore"] | None:
    """Pydantic's `extra` for a body of LangGraph's API. With None, each model decides for itself."""
    return "ignore" if sika.config.settings.server.langgraph_defaults else None


def too_large(limit: int, setting: str) -> TooLargeError:
    return TooLargeError(f"body: larger than the limit of {limit} bytes ({setting})")


async def limited_body(request: Request, limit: int, setting: str) -> AsyncGenerator[bytes]:
    refusal = too_large(limit, setting)
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    try:
        async for piece in request.stream():
            if (limit := limit - len(piece)) < 0:
                raise refusal
            yield piece
    except ClientDisconnect:
        raise InvalidInputError("body", "the connection closed before all of it arrived") from None


async def whole_body(request: Request) -> bytes:
    limit = services_of(request.scope).config.settings.server.max_body_bytes
    return b"".join([piece async for piece in limited_body(request, limit, "server.max_body_bytes")])


class _ParsedRequest(Request):
    """Says that its body is JSON, however it was labelled: Studio sends text/plain, and curl a form type."""

    def __init__(self, request: Request, parsed: Any) -> None:
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._parsed = parsed

    async def body(self) -> bytes:
        return b"(parsed)"

    async def json(self) -> Any:
        return self._parsed


class _FormRequest(Request):
    def stream(self) -> AsyncGenerator[bytes]:
        return limited_body(Request(self.scope, self.receive), _MAX_FORM_BYTES, "a form")


class LimitedRoute(APIRoute):
    def prepared(self, sika: Services, parsed: Any) -> Any:
        """What FastAPI gets in place of a JSON body."""
        return parsed

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle

        async def read_form_and_handle(request: Request) -> Response:
            # Read here, since FastAPI would turn our error into a bare 400.
            await (limited := _FormRequest(request.scope, request.receive)).form(max_files=0)
            return await handle(limited)

        async def parse_and_handle(request: Request) -> Response:
            parsed = await parse_body(await whole_body(request))
            return await handle(_ParsedRequest(request, self.prepared(services_of(request.scope), parsed)))

        return (
            read_form_and_handle if isinstance(self.body_field.field_info, params.Form) else parse_and_handle
        )


class LangGraphRoute(LimitedRoute):
    """A route of LangGraph's API. With `server.langgraph_defaults` it ignores unknown fields."""

    def prepared(self, sika: Services, parsed: Any) -> Any:
        """Validates the body, since FastAPI cannot be told to ignore fields. It takes a model as it is."""
        if not (extra := unknown_fields(sika)):
            return parsed
        try:
            return self._body_type.validate_python(parsed, extra=extra)
        except ValidationError as error:
            problems = [problem | {"loc": ("body", *problem["loc"])} for problem in error.errors()]
            raise RequestValidationError(problems) from None

    @cached_property
    def _body_type(self) -> TypeAdapter[Any]:
        assert self.body_field
        assert self.body_field.field_info.annotation
        return TypeAdapter(self.body_field.field_info.annotation)


async def parse_body(body: bytes) -> Any:
    return _parse(body) if len(body) < _PARSE_IN_THREAD_BYTES else await asyncio.to_thread(_parse, body)


def _parse(body: bytes) -> Any:
    too_deep = InvalidInputError("body", f"JSON may be nested at most {MAX_JSON_DEPTH} levels deep")
    try:
        parsed = orjson.loads(body.removeprefix(b"\xef\xbb\xbf") or b"{}")
    except orjson.JSONDecodeError as error:
        raise (
            too_deep if "depth" in error.msg else InvalidInputError("body", f"not valid JSON: {error}")
        ) from None
    level = [parsed]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return parsed
        level = [item for box in containers for item in (box.values() if isinstance(box, dict) else box)]
    raise too_deep
