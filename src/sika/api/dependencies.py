"""What a route can ask for in its signature: the services, and who is calling."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Path
from starlette.requests import HTTPConnection
from starlette.types import Scope

from sika.auth.principal import Principal
from sika.auth.service import Auth
from sika.channels.access import ChannelService
from sika.config.live import LiveConfig
from sika.extensions.service import Extensions
from sika.hosting.auth import GuestAuthenticator
from sika.runtime.runs.limits import OpenStreams
from sika.runtime.streaming.follower import RunFollower
from sika.services.assistants import AssistantService
from sika.services.authorization import Authorizer
from sika.services.connections import ConnectionService
from sika.services.downloads import DownloadService
from sika.services.exports import ExportService
from sika.services.files import FileService
from sika.services.groups import GroupService
from sika.services.memory import MemoryService
from sika.services.previews import PreviewService
from sika.services.projects import ProjectService
from sika.services.replies import ReplyService
from sika.services.runs import RunService
from sika.services.schedules import ScheduleService
from sika.services.search import SearchService
from sika.services.shares import ShareService
from sika.services.skills import SkillService
from sika.services.spending import SpendingService
from sika.services.store import StoreService
from sika.services.suggestions import SuggestionService
from sika.services.threads import ThreadService
from sika.services.users import UserService
from sika.telemetry.service import Telemetry

THREAD_ID_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"


@dataclass(frozen=True)
class Services:
    """What the lifespan builds for the routes. The database is not among them."""

    config: LiveConfig
    telemetry: Telemetry
    auth: Auth
    guests: GuestAuthenticator | None
    authorizer: Authorizer
    assistants: AssistantService
    threads: ThreadService
    runs: RunService
    schedules: ScheduleService
    files: FileService
    downloads: DownloadService
    replies: ReplyService
    previews: PreviewService
    search: SearchService
    memory: MemoryService
    projects: ProjectService
    shares: ShareService
    skills: SkillService
    spending: SpendingService
    store: StoreService
    suggestions: SuggestionService
    users: UserService
    exports: ExportService
    groups: GroupService
    channels: ChannelService
    connections: ConnectionService
    extensions: Extensions
    follower: RunFollower
    streams: OpenStreams


def services_of(scope: Scope) -> Services:
    services: Services = scope["app"].state.services
    return services


async def _services(connection: HTTPConnection) -> Services:
    return services_of(connection.scope)


async def _caller(connection: HTTPConnection) -> Principal:
    principal: Principal = connection.user
    return principal


async def _admin(connection: HTTPConnection) -> Principal:
    await services_of(connection.scope).authorizer.authorize(connection.user, "server", "administer")
    return await _caller(connection)


async def _count_stream(connection: HTTPConnection) -> AsyncIterator[None]:
    sika = services_of(connection.scope)
    sika.follower.require_up()
    with sika.streams.one_more(connection.user.user_id):
        yield


async def _fresh_extensions(connection: HTTPConnection) -> Extensions:
    await (extensions := services_of(connection.scope).extensions).refresh()
    return extensions


async def _address(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else "unknown"


Sika = Annotated[Services, Depends(_services)]
Caller = Annotated[Principal, Depends(_caller)]
# For a route that a public link opens. It is None for whoever has not logged in.
Reader = Annotated[Principal | None, Depends(_caller)]
Admin = Annotated[Principal, Depends(_admin)]
Address = Annotated[str, Depends(_address)]
FreshExtensions = Annotated[Extensions, Depends(_fresh_extensions)]
ThreadId = Annotated[str, Path(pattern=THREAD_ID_PATTERN)]
ProjectId = Annotated[str, Path(pattern=THREAD_ID_PATTERN)]
ShareId = Annotated[str, Path(pattern=THREAD_ID_PATTERN)]
LastEventId = Annotated[str | None, Header()]
# For a route whose response stays open. It is refused before it has started anything.
LONG_LIVED = [Depends(_count_stream)]
