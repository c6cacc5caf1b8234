"""The application, and the only place where its parts are wired together."""

import asyncio
import logging
import mimetypes
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware import Middleware

from sika.agent.host import Host
from sika.agent.lead import GRAPH_ID, LeadAgent
from sika.api.errors import install_error_handlers
from sika.api.middleware.auth import DOCS_ASSETS, AuthMiddleware
from sika.api.middleware.cors import CorsMiddleware
from sika.api.middleware.csrf import CsrfMiddleware
from sika.api.middleware.entry import EntryMiddleware
from sika.api.middleware.headers import SecurityHeadersMiddleware
from sika.api.middleware.proxies import ProxyMiddleware
from sika.api.openapi import document_bearer_auth
from sika.api.routers import (
    agents,
    artifacts,
    assistants,
    feedback,
    logins,
    messages,
    models,
    run_starts,
    runs,
    server,
    sign_on,
    states,
    suggestions,
    threads,
    tokens,
    uploads,
    usage,
    users,
)
from sika.api.services import Services
from sika.auth.service import Auth
from sika.config.defaults import HOW_TO_ADD_A_MODEL
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import ModelSettings
from sika.models.transport import Transport
from sika.runtime.bridge import StreamBridge
from sika.runtime.dispatch import Dispatcher
from sika.runtime.following import RunFollower
from sika.runtime.graphs import GraphRegistry
from sika.runtime.limits import OpenStreams
from sika.runtime.paging import MessagePager
from sika.runtime.removal import ThreadRemover
from sika.runtime.runs import RunManager
from sika.runtime.states import ThreadStates
from sika.runtime.upkeep import upkeep
from sika.runtime.worker import Worker
from sika.storage.assistants import seed as seed_assistants
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.sqlite import sole_server
from sika.storage.users import sole_user

__all__ = ["create_app"]

logger = logging.getLogger(__name__)

# Tools that are plain functions wait in these, so there are many more than cores.
_THREADS = 128
# Routes are tried in order, so the busiest come first.
_ROUTERS = (
    run_starts,
    threads,
    runs,
    states,
    messages,
    uploads,
    artifacts,
    feedback,
    usage,
    suggestions,
    assistants,
    agents,
    models,
    logins,
    sign_on,
    tokens,
    users,
    server,
)


@dataclass(frozen=True)
class ServeOptions:
    """What only the command line can say."""

    address: str = ""
    first_models: Sequence[ModelSettings] = ()
    no_auth: bool = False


def create_app(home: str | Path | None = None, config: str | Path | None = None) -> FastAPI:
    """The Sika application. `home` and `config` mean what `--home` and `--config` do."""
    return build_app(Locations.find(home, config), ServeOptions())


def build_app(locations: Locations, serving: ServeOptions) -> FastAPI:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    config = LiveConfig(locations, serving.first_models)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as resources:
            app.state.services = await _open_services(config, serving, resources)
            await _say_what_is_missing(app.state.services, serving)
            yield

    options: dict[str, Any] = {
        "title": "Sika",
        "version": version("sika"),
        "lifespan": lifespan,
        "redirect_slashes": False,
        "middleware": [
            Middleware(EntryMiddleware, config),
            Middleware(ProxyMiddleware, config),
            Middleware(SecurityHeadersMiddleware, config),
            Middleware(CorsMiddleware, config),
            Middleware(CsrfMiddleware),
            Middleware(AuthMiddleware),
        ],
    }
    if config.settings.server.enable_docs:
        app = FastAPIOffline(static_url=DOCS_ASSETS, swagger_ui_parameters={"validatorUrl": None}, **options)
        document_bearer_auth(app)
    else:
        app = FastAPI(openapi_url=None, **options)
    install_error_handlers(app)
    for module in _ROUTERS:
        app.include_router(module.router)
    return app


async def _open_services(config: LiveConfig, serving: ServeOptions, resources: AsyncExitStack) -> Services:
    home, settings = config.locations.home, config.settings
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, "sika"))
    await asyncio.to_thread(config.locations.create_home)
    await asyncio.to_thread(mimetypes.init)
    await asyncio.to_thread(resources.enter_context, sole_server(home))
    database = await resources.enter_async_context(Database.open(home, settings.database))
    checkpointer = await resources.enter_async_context(Checkpointer.open(home))
    transport = await resources.enter_async_context(Transport.open())

    host = await asyncio.to_thread(Host.create, config, transport, database)
    resources.push_async_callback(host.close)
    lead_agent = await asyncio.to_thread(LeadAgent, config, host)
    graphs = GraphRegistry({GRAPH_ID: lead_agent})
    await database.write(
        seed_assistants, {name: source.description for name, source in graphs.sources.items()}
    )

    bridge = StreamBridge(settings.stream_bridge)
    dispatcher = Dispatcher(Worker(config, database, checkpointer, graphs), bridge)
    thread_states = ThreadStates(database, checkpointer, graphs, dispatcher)
    services = Services(
        config=config,
        database=database,
        auth=await asyncio.to_thread(Auth, config, database, is_off=serving.no_auth),
        streams=OpenStreams(config),
        runs=RunManager(config, database, graphs, thread_states, dispatcher, bridge),
        follower=RunFollower(database, thread_states, dispatcher, bridge),
        states=thread_states,
        pager=MessagePager(database, thread_states),
        remover=ThreadRemover(host.workspaces, database, checkpointer, dispatcher),
        lead_agent=lead_agent,
        workspaces=host.workspaces,
        uploads=host.uploads,
    )
    await resources.enter_async_context(upkeep(config, services.runs, services.remover, bridge))

    return services


async def _say_what_is_missing(services: Services, serving: ServeOptions) -> None:
    settings = services.config.settings
    if not settings.models:
        logger.warning(HOW_TO_ADD_A_MODEL)
    if serving.no_auth:
        user = await services.database.write(sole_user)
        logger.warning("Authentication is off: every program on this machine can act as %s.", user.email)
    elif token := await services.auth.local.setup_token():
        # Printed, because logs are kept and sent elsewhere.
        link = f"{settings.server.public_url or serving.address}/setup?token={token}"
        await asyncio.to_thread(print, f"There is no admin yet. To become the first, open {link}", flush=True)
