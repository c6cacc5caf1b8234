"""The `Auth` of a langgraph.json: its authenticator lets guests in, and its handlers bind everyone."""

import hashlib
import inspect
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal
from uuid import UUID

from langgraph_sdk import Auth
from sqlalchemy import Connection

from sika.errors import AuthError, AuthHandlerError, ForbiddenError, NotFoundError
from sika.runtime import wire
from sika.runtime.graph_user import GraphUser, own_id, recalled
from sika.storage import tables, users
from sika.storage.access import AccessFilter, AnyOf, Rule, owner_within
from sika.storage.database import Database
from sika.storage.records import GUEST_PREFIX, Json, User, Visitor

logger = logging.getLogger(__name__)

Resource = Literal["threads", "assistants", "crons", "store"]
Action = Literal[
    "create", "read", "update", "delete", "search", "create_run", "put", "get", "list_namespaces"
]

_PROVIDER = "langgraph.json"
_IDS = ("thread_id", "assistant_id", "run_id", "cron_id")


class Policy:
    """With no `Auth` it allows everything, and each user reaches their own rows."""

    def __init__(self, auth: Auth | None, database: Database) -> None:
        self._auth = auth
        self._database = database
        self._authenticate = auth and auth._authenticate_handler
        self.has_handlers = bool(auth and (auth._handlers or auth._global_handlers))
        # The names of what the authenticator asks for. None if there is none.
        self.wants = {*inspect.signature(self._authenticate).parameters} if self._authenticate else None

    async def authenticate(self, offered: Json) -> User:
        assert self._authenticate
        assert self.wants is not None
        try:
            claims = _claims(
                await self._authenticate(**{name: offered[name] for name in self.wants & offered.keys()})
            )
        except Exception as error:
            raise _refusal(error) or AuthError(
                "token_invalid", "The credentials were not accepted."
            ) from error
        if not claims.get("is_authenticated", True):
            raise AuthError("token_invalid", "The credentials were not accepted.")
        user_id = GUEST_PREFIX + hashlib.sha256(claims["identity"].encode()).hexdigest()[:32]
        try:
            user = await self._database.read(users.get, user_id)
        except NotFoundError:
            user = await self._database.write(_enrol, user_id, claims["identity"])
        if user.is_disabled:
            raise AuthError("account_disabled", "This account is disabled. Ask an admin.")
        return recalled(user, {"own_id": user_id, "claims": claims})

    async def ask(self, user: User, resource: Resource, action: Action, value: Json) -> AccessFilter:
        """The handler may change `value`. Raises if it refuses."""
        if not (self._auth and self.has_handlers):
            return AccessFilter(user.user_id)
        handlers = self._auth._handlers
        specific = (
            handlers.get((resource, action)) or handlers.get((resource, "*")) or handlers.get(("*", action))
        )
        if not (found := specific or self._auth._global_handlers):
            return AccessFilter(own_id(user))
        for name in value.keys() & _IDS:
            with suppress(ValueError):
                value[name] = value[name] and UUID(str(value[name]))
        who: Any = GraphUser.of(user)
        context = Auth.types.AuthContext(who.permissions, who, resource, action)
        try:
            verdict = await found[-1](ctx=context, value=value)
            rules = None if isinstance(verdict, bool | None) else [*_rules(wire.plain(verdict))]
        except Exception as error:
            raise _refusal(error) or ForbiddenError(f"The handler for {resource}.{action} failed.") from error
        if verdict is False:
            raise ForbiddenError(f"You may not do this ({resource}.{action}).")
        return AccessFilter(own_id(user), rules)

    async def acting_on(
        self, user: User, resource: Resource, action: Action, row_id: str, value: Json
    ) -> User:
        """Who to act as on one row: its owner, if the handler's filter takes it in."""
        return await self.within(user, await self.ask(user, resource, action, value), resource, row_id)

    async def within(self, user: User, reach: AccessFilter, resource: Resource, row_id: str) -> User:
        if reach.rules is None:
            return user
        if owner_id := await self._database.read(owner_within, reach, getattr(tables, resource), row_id):
            return as_owner(user, owner_id)
        raise NotFoundError(resource.removesuffix("s").title(), row_id)


def as_owner(user: User, owner_id: str) -> User:
    return replace(user, user_id=owner_id) if isinstance(user, Visitor) else user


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


def _refusal(error: Exception) -> AuthHandlerError | None:
    """The SDK's HTTPException, or Starlette's. Anything else is a fault in the operator's code."""
    if isinstance(status := getattr(error, "status_code", None), int) and hasattr(error, "detail"):
        return AuthHandlerError(status, str(error.detail), getattr(error, "headers", None))
    logger.warning("The auth code of langgraph.json failed.", exc_info=error)
    return None
