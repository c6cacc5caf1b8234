"""The one place where errors become HTTP."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic_core import ErrorDetails
from starlette.responses import Response

from sika import errors
from sika.runtime import wire

_STATUS: dict[type[Exception], int] = {
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.InvalidInputError: 422,
    errors.LimitError: 429,
    errors.UnavailableError: 503,
}
# Any other code means that the caller is not logged in.
_AUTH_STATUS = {
    "csrf_failed": 403,
    "origin_not_allowed": 403,
    "registration_disabled": 403,
    "setup_required": 403,
    "setup_token_invalid": 403,
    "email_already_exists": 409,
    "system_already_initialized": 409,
}
_MAX_PROBLEMS = 5
_MAX_DETAIL = 2000


def refusal(
    status: int,
    detail: str,
    code: str,
    params: Mapping[str, object] | None = None,
    headers: dict[str, str] | None = None,
) -> Response:
    return _json({"detail": detail[:_MAX_DETAIL], "code": code, "params": params or {}}, status, headers)


def response_to(error: Exception) -> Response:
    assert isinstance(error, errors.SikaError)
    if isinstance(error, errors.AuthError):
        status = _AUTH_STATUS.get(error.code, 401)
        # The SDKs show only a string, so the message is there twice.
        body = {"detail": {"code": error.code, "message": str(error)}, "message": str(error)}
        challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
        return _json(body | {"code": error.code, "params": error.params}, status, challenge)
    if isinstance(error, errors.AuthHandlerError):
        return refusal(error.status, str(error), error.code, headers=error.headers)
    status = next(status for kind, status in _STATUS.items() if isinstance(error, kind))
    seconds = getattr(error, "retry_after", None)
    return refusal(
        status, str(error), error.code, error.params, {"Retry-After": str(seconds)} if seconds else None
    )


def install_error_handlers(app: FastAPI) -> None:
    for kind in (*_STATUS, errors.AuthError, errors.AuthHandlerError):
        app.add_exception_handler(kind, _domain_error)
    app.add_exception_handler(OSError, _system_error)
    app.exception_handler(RequestValidationError)(_validation_error)


async def _domain_error(request: Request, error: Exception) -> Response:
    return response_to(error)


async def _system_error(request: Request, error: Exception) -> Response:
    if not errors.means_disk_full(error):
        raise error
    return response_to(errors.DiskFullError())


async def _validation_error(request: Request, error: RequestValidationError) -> Response:
    """Lists the problems. The code is Pydantic's for the first, and its limit is among the params."""
    items = error.errors()[:_MAX_PROBLEMS]
    limits = {
        name: value for name, value in items[0].get("ctx", {}).items() if isinstance(value, int | float)
    }
    detail = "; ".join(f"{_field_of(item)}: {_problem_of(item)}" for item in items)
    return refusal(422, detail, items[0]["type"], {"field": _field_of(items[0])[:_MAX_DETAIL], **limits})


def _field_of(item: ErrorDetails) -> str:
    place, *path = item["loc"]
    # Pydantic puts the name of each alternative of a union into the path.
    return errors.spell_key([part for part in path if "[" not in str(part) and part != "str"]) or str(place)


def _problem_of(item: ErrorDetails) -> str:
    return "unknown field" if item["type"] == "extra_forbidden" else item["msg"].removeprefix("Value error, ")


def _json(body: object, status_code: int, headers: Mapping[str, str] | None = None) -> Response:
    return Response(wire.encode(body), status_code, headers, "application/json")
