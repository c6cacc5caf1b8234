"""What the lifespan builds and the routes use, and how a route asks for it."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path
from starlette.requests import HTTPConnection
from starlette.types import Scope

from sika.agent.lead import LeadAgent
from sika.auth.service import Auth
from sika.config.live import LiveConfig
from sika.errors import ForbiddenError
from sika.extensions.service import Extensions
from sika.hosting.auth import Action, Policy
from sika.runtime.crons import Crons
from sika.runtime.graphs import GraphRegistry
from sika.runtime.paging import MessagePager
from sika.runtime.runs.dispatch import Coordination
from sika.runtime.runs.limits import OpenStreams
from sika.runtime.runs.manager import RunManager
from sika.runtime.streaming.follower import RunFollower, ThreadFollower
from sika.runtime.streaming.protocol import ProtocolStreams
from sika.runtime.threads.maintenance import ThreadEditor, ThreadRemover
from sika.runtime.threads.state import ThreadStates
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.records import User
from sika.storage.store import Stores
from sika.telemetry.service import Telemetry
from sika.workspace.uploads import Uploads
from sika.workspace.workspaces import Workspaces

THREAD_ID_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
_READS_BY_POST = ("/history", "/state/checkpoint", "/suggestions")


@dataclass(frozen=True)
class Services:
    config: LiveConfig
    database: Database
    coordination: Coordination
    auth: Auth
    telemetry: Telemetry
    streams: OpenStreams
    runs: RunManager
    follower: RunFollower
    thread_follower: ThreadFollower
    protocol: ProtocolStreams
    graphs: GraphRegistry
    stores: Stores
    crons: Crons
    policy: Policy
    editor: ThreadEditor
    states: ThreadStates
    pager: MessagePager
    remover: ThreadRemover
    lead_agent: LeadAgent
    workspaces: Workspaces
    uploads: Uploads
    extensions: Extensions


def services_of(scope: Scope) -> Services:
    services: Services = scope["app"].state.services
    return services


async def _services(connection: HTTPConnection) -> Services:
    return services_of(connection.scope)


async def _user(connection: HTTPConnection) -> User:
    user: User = connection.user
    return user


def _action_of(method: str, route: str) -> Action:
    """By the route and not by the request's path, whose end may be a name that the caller chose."""
    if method == "GET" or route.endswith(_READS_BY_POST):
        return "read"
    return "delete" if method == "DELETE" and route.endswith(("{thread_id}", "{run_id}")) else "update"


async def _caller(connection: HTTPConnection) -> User:
    """Puts any route that names a thread or a run to the `Auth` handlers, so that none can forget to."""
    sika, user, named = services_of(connection.scope), await _user(connection), connection.path_params
    if not (sika.policy.has_handlers and named.keys() & {"thread_id", "run_id"}):
        return user
    thread_id = named.get("thread_id") or await sika.database.read(runs.thread_of, named["run_id"])
    action = _action_of(connection.scope["method"], connection.scope["route"].path)
    value = {"thread_id": thread_id, "run_id": named.get("run_id")}
    if action == "update":
        value |= {"metadata": {}, "action": connection.query_params.get("action")}
    return await sika.policy.acting_on(user, "threads", action, thread_id, value)


Sika = Annotated[Services, Depends(_services)]
Caller = Annotated[User, Depends(_caller)]
# For a route that asks the policy itself, because the handler is to see its body.
Unvetted = Annotated[User, Depends(_user)]


async def _admin(user: Caller) -> User:
    if not user.is_admin:
        raise ForbiddenError("Only an admin may do this.")
    return user


async def _hold_stream(connection: HTTPConnection) -> AsyncIterator[None]:
    sika = services_of(connection.scope)
    sika.coordination.bridge.require_up()
    with sika.streams.one_more(connection.user.user_id):
        yield


async def _fresh_extensions(sika: Sika) -> Extensions:
    await sika.extensions.refresh()
    return sika.extensions


async def _address(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else "unknown"


# For a route whose response stays open. It is refused before it has started anything.
LONG_LIVED = [Depends(_hold_stream)]
Address = Annotated[str, Depends(_address)]
Admin = Annotated[User, Depends(_admin)]
Fresh = Annotated[Extensions, Depends(_fresh_extensions)]
ThreadId = Annotated[str, Path(pattern=THREAD_ID_PATTERN)]
