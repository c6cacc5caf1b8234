"""Calls the `Auth` of a langgraph.json: its authenticator lets guests in, and its handlers bind everyone."""

import hashlib
import inspect
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from langgraph_sdk import Auth
from sqlalchemy import Connection

from sika.auth.principal import Principal
from sika.compat.langgraph_sdk import authenticator_of, handler_for
from sika.errors import AuthError, AuthHandlerError, ForbiddenError, NotFoundError
from sika.runtime import wire
from sika.storage import users
from sika.storage.access import AnyOf, Rule
from sika.storage.database import Database
from sika.storage.records import GUEST_PREFIX, Json, User

logger = logging.getLogger(__name__)

_PROVIDER = "langgraph.json"
_IDS = ("thread_id", "assistant_id", "run_id", "cron_id")


class GuestAuthenticator:
    """Turns each identity that the `@auth.authenticate` function returns into a guest's account."""

    def __init__(self, authenticate: Any, database: Database) -> None:
        self._authenticate = authenticate
        self._database = database
        self.parameters = {*inspect.signature(authenticate).parameters}

    @classmethod
    def of(cls, auth: Auth | None, database: Database) -> "GuestAuthenticator | None":
        return cls(found, database) if auth and (found := authenticator_of(auth)) else None

    async def authenticate(self, offered: Json) -> Principal:
        """Calls the function with those parts of a request that it asks for."""
        refused = AuthError("token_invalid", "The credentials were not accepted.")
        try:
            wanted = {name: offered[name] for name in self.parameters & offered.keys()}
            claims = _claims(await self._authenticate(**wanted))
        except (Exception, SystemExit) as error:
            raise _refusal(error) or refused from error
        if not claims.get("is_authenticated", True):
            raise refused
        user_id = GUEST_PREFIX + hashlib.sha256(claims["identity"].encode()).hexdigest()[:32]
        try:
            user = await self._database.read(users.get, user_id)
        except NotFoundError:
            user = await self._database.write(_enrol, user_id, claims["identity"])
        if user.is_disabled:
            raise AuthError("account_disabled", "This account is disabled. Ask an admin.")
        return Principal(user, claims)


async def ask_handler(
    auth: Auth, principal: Principal, resource: Any, action: Any, value: Json
) -> list[Rule] | None:
    """Calls the `@auth.on` handler for an action, and returns its filter, if any.

    It may change `value`, and raises if it refuses.
    """
    if (handler := handler_for(auth, resource, action)) is None:
        return None
    for name in value.keys() & _IDS:
        with suppress(ValueError):
            value[name] = value[name] and UUID(str(value[name]))
    user: Any = principal.for_graph()
    try:
        verdict = await handler(
            ctx=Auth.types.AuthContext(user.permissions, user, resource, action), value=value
        )
        rules = None if isinstance(verdict, bool | None) else [*_rules(wire.plain(verdict))]
    except (Exception, SystemExit) as error:
        raise _refusal(error) or ForbiddenError(f"The handler for {resource}.{action} failed.") from error
    if verdict is False:
        raise ForbiddenError(f"You may not do this ({resource}.{action}).")
    return rules


def _enrol(db: Connection, user_id: str, identity: str) -> User:
    with suppress(NotFoundError):
        return users.get(db, user_id)
    # The space keeps it from being anyone's email.
    return users.add(db, User(user_id, f"{identity} (guest)", is_admin=False, oauth_provider=_PROVIDER), None)


def _claims(found: Any) -> Json:
    if isinstance(found, str):
        found = {"identity": found}
    elif not isinstance(found, Mapping):
        known = ("identity", "display_name", "is_authenticated", "permissions")
        found = {
            **getattr(found, "__dict__", {}),
            **{n: getattr(found, n) for n in known if hasattr(found, n)},
        }
    claims: Json = wire.plain(found)
    if claims["identity"] in (None, ""):
        raise ValueError("the authenticator gave no identity")
    return claims | {"identity": str(claims["identity"])}


def _rules(conditions: Json) -> Iterator[Rule]:
    for key, wanted in conditions.items():
        if key == "$or":
            yield AnyOf([[*_rules(group)] for group in wanted])
        elif key == "$and":
            yield from (rule for group in wanted for rule in _rules(group))
        elif key.startswith("$"):
            raise ValueError(f"a filter is joined by $or or $and, but got {key}")
        else:
            yield {key: _contained(wanted)}


def _contained(wanted: Any) -> Any:
    """What a field of a row's metadata must contain."""
    match [*wanted.items()] if isinstance(wanted, dict) else [("$eq", wanted)]:
        case [("$contains", items)]:
            return items if isinstance(items, list) else [items]
        # A list or an object would also match any that holds more.
        case [("$eq", value)] if not isinstance(value, list | dict):
            return value
    raise ValueError(f"a filter takes one value, $eq or $contains, but got {wanted}")


def _refusal(error: BaseException) -> AuthHandlerError | None:
    """Reads an HTTPException, the SDK's or Starlette's. Any other error is logged as the operator's fault."""
    if isinstance(status := getattr(error, "status_code", None), int) and hasattr(error, "detail"):
        return AuthHandlerError(status, str(error.detail), getattr(error, "headers", None))
    logger.warning("The auth code of langgraph.json failed.", exc_info=error)
    return None
