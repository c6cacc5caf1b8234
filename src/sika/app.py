"""The application, and the only place where its parts are wired together."""

import asyncio
import logging
import mimetypes
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware import Middleware

from sika.agent.dependencies import AgentDependencies
from sika.agent.lead import LeadAgent
from sika.api import framed_pages, web_app
from sika.api.authentication import DOCS_ASSETS, AuthMiddleware, CsrfMiddleware, document_bearer_auth
from sika.api.custom_app import CustomRoutes
from sika.api.dependencies import Services
from sika.api.dialects.openai_errors import OpenAIErrorsMiddleware
from sika.api.errors import install_error_handlers
from sika.api.middleware import (
    CorsMiddleware,
    PreparationMiddleware,
    ProxyMiddleware,
    RequestIdMiddleware,
    SecurityHeadersMiddleware,
    request_spans,
)
from sika.api.routers.crons import CronCreate
from sika.auth.service import Auth
from sika.channels.access import ChannelService
from sika.channels.bots import BotSupervisor
from sika.channels.delivery import Answers
from sika.channels.intake import Intake
from sika.concurrency import PeriodicTask, every, in_thread
from sika.config.defaults import HOW_TO_ADD_A_MODEL
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import ModelSettings
from sika.errors import SetupError, needing_extra
from sika.extensions.mcp.credentials import Credentials
from sika.hosting.auth import GuestAuthenticator
from sika.hosting.project import Project
from sika.knowledge.indexer import EMBED_JOB, INDEX_JOB, Indexer
from sika.models.merged_stream import HttpPool
from sika.runtime.graphs import GraphRegistry
from sika.runtime.jobs import JobKind, JobRunner
from sika.runtime.runs.dispatch import Coordination
from sika.runtime.runs.lifecycle import WEBHOOK_JOB
from sika.runtime.runs.limits import OpenStreams
from sika.runtime.runs.webhooks import webhook_job
from sika.runtime.runs.worker import Worker
from sika.runtime.streaming.changes import ChangeFeed
from sika.runtime.streaming.follower import RunFollower, ThreadFollower
from sika.runtime.threads.maintenance import ThreadMaintenance
from sika.runtime.threads.state import ThreadStates
from sika.services.assistants import AssistantService
from sika.services.authorization import Authorizer
from sika.services.connections import ConnectionService
from sika.services.downloads import DownloadService
from sika.services.exports import ExportService
from sika.services.files import FileService
from sika.services.groups import GroupService
from sika.services.handover import Handover
from sika.services.memory import MemoryService
from sika.services.previews import PreviewService
from sika.services.projects import ProjectService
from sika.services.replies import ReplyService
from sika.services.runs import RunService
from sika.services.schedule_proposals import ScheduleProposals
from sika.services.schedules import ScheduleService
from sika.services.search import SearchService
from sika.services.shares import ShareService
from sika.services.skills import SkillService
from sika.services.spending import SpendingService
from sika.services.store import StoreService
from sika.services.suggestions import SuggestionService
from sika.services.threads import ThreadService
from sika.services.users import UserService
from sika.storage.assistants import seed as seed_assistants
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.home import require_paired, server_lock
from sika.storage.records import LEAD_GRAPH_ID
from sika.storage.store import Stores
from sika.telemetry import logs
from sika.telemetry.service import Telemetry
from sika.workspace import leftovers

__all__ = ["create_app"]

logger = logging.getLogger(__name__)

# Tools that are plain functions wait in these OS threads, so there are many more than cores.
_OS_THREADS = 128
# How often schedules and durable jobs are looked at.
_TICK_SECONDS = 0.5
# How often changes are handed to the search index, and how often it tries before it starts again.
_INDEX_SECONDS = 1
_INDEX_ATTEMPTS = 6
# Routes are tried in order, so the busiest come first.
_ROUTERS = (
    "runs", "threads", "protocol", "crons", "states", "messages", "branches", "changes", "store", "files",
    "previews", "feedback", "usage", "assistants", "agents", "models", "skills", "mcp", "channels", "logins",
    "sign_on", "users", "exports", "groups", "budgets", "connections", "search", "memory", "projects",
    "shares", "user_skills", "agent_access", "server",
)  # fmt: skip
# These come after an operator's own routes, which may well have such paths.
_DIALECT_ROUTERS = ("openai", "agent_tools", "a2a", "downloads")


@dataclass(frozen=True)
class ServeOptions:
    """What only the command line can say."""

    address: str = ""
    first_models: Sequence[ModelSettings] = ()
    no_auth: bool = False
    graphs: Path | None = None
    cluster_for: str | None = None  # the option that makes sense only in a cluster


def create_app(home: str | Path | None = None, config: str | Path | None = None) -> FastAPI:
    """The Sika application. `home` and `config` mean what `--home` and `--config` do."""
    return build_app(Locations.find(home, config), ServeOptions())


def build_app(locations: Locations, serving: ServeOptions) -> FastAPI:
    with logs.buffered():
        config = LiveConfig(locations, serving.first_models)
        logs.set_up(config.settings.log_format)
    if serving.cluster_for and not config.settings.is_cluster:
        raise SetupError(
            f"`{serving.cluster_for}` needs `database.backend: postgres` and `stream_bridge.type: redis`, "
            "or its processes could not share runs and streams."
        )
    telemetry = Telemetry(config)
    project = _load_project(config, serving)
    custom = CustomRoutes(project.app) if project and project.app else None

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as resources:
            app.state.services = await _open_services(config, serving, project, telemetry, resources)
            if custom:
                await resources.enter_async_context(custom.running())
            await _say_what_is_missing(app.state.services, serving)
            yield

    options: dict[str, Any] = {
        "title": "Sika",
        "version": version("sika"),
        "lifespan": lifespan,
        "redirect_slashes": False,
        "telemetry": request_spans(telemetry),
        "middleware": [
            Middleware(OpenAIErrorsMiddleware, custom),
            Middleware(RequestIdMiddleware, telemetry),
            Middleware(PreparationMiddleware, config),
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
    for name in _ROUTERS:
        app.include_router(import_module(f"sika.api.routers.{name}").router)
    app.include_router(web_app.router)
    app.include_router(framed_pages.router)
    if custom:
        app.router.routes.append(custom)
    for name in _DIALECT_ROUTERS:
        app.include_router(import_module(f"sika.api.routers.{name}").router)
    return app


def _load_project(config: LiveConfig, serving: ServeOptions) -> Project | None:
    named = config.settings.graphs
    path = serving.graphs or (config.locations.config_folder() / named if named else None)
    return Project(path, taken_names=[LEAD_GRAPH_ID]) if path else None


async def _open_services(
    config: LiveConfig,
    serving: ServeOptions,
    project: Project | None,
    telemetry: Telemetry,
    resources: AsyncExitStack,
) -> Services:
    home, settings = config.locations.home, config.settings
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_OS_THREADS, "sika"))
    await asyncio.to_thread(config.locations.create_home)
    await asyncio.to_thread(mimetypes.init)
    await asyncio.to_thread(resources.enter_context, server_lock(home, or_cluster=settings.is_cluster))
    await resources.enter_async_context(telemetry.running())
    await asyncio.to_thread(leftovers.sweep_if_full, home)
    database = await resources.enter_async_context(Database.open(home, settings.database))
    await resources.enter_async_context(in_thread(leftovers.writing_to(home)))
    if settings.database.backend == "postgres":
        await database.write(require_paired, home)
    checkpointer = await resources.enter_async_context(
        Checkpointer.open(database.backend.checkpoint_tables, database.backend.writers)
    )
    http_pool = await resources.enter_async_context(HttpPool.open())
    deps = await asyncio.to_thread(AgentDependencies.create, config, http_pool, database)
    resources.push_async_callback(deps.close)

    await deps.extensions.refresh()
    lead_agent = await asyncio.to_thread(LeadAgent, config, deps)
    hosted = project.graphs if project else {}
    stores = Stores(database, project.ttl, project.index(deps.embedder)) if project else Stores(database)
    broken = [name for name, graph in hosted.items() if graph.problem]
    graphs = GraphRegistry({LEAD_GRAPH_ID: lead_agent, **hosted}, checkpointer, stores, broken)
    if project:
        project.share_types_with(checkpointer.allow)
    await database.write(
        seed_assistants, {name: source.description for name, source in graphs.sources.items()}
    )

    worker = Worker(config, database, checkpointer, graphs, telemetry)
    coordination = await _coordinate(config, database, worker, resources)
    bridge, dispatcher = coordination.bridge, coordination.dispatcher
    thread_states = ThreadStates(config, database, checkpointer, graphs, dispatcher, bridge)
    quota = deps.uploads.quota
    maintenance = ThreadMaintenance(
        config, database, checkpointer, graphs, thread_states, dispatcher, deps.workspaces, quota
    )
    follower = RunFollower(database, thread_states, dispatcher, bridge)
    thread_follower = ThreadFollower(database, thread_states, follower, dispatcher, bridge)
    changes = ChangeFeed(dispatcher, bridge)
    database.on_threads_changed = changes.announce

    auth = await asyncio.to_thread(Auth, config, database, is_off=serving.no_auth)
    deps.extensions.mcp.credentials = credentials = Credentials(database, auth.signer.derive_key("sika:mcp"))
    authorizer = Authorizer(config, database, project.auth if project else None)
    assistant_service = AssistantService(authorizer, database, graphs, maintenance)
    thread_service = ThreadService(
        authorizer,
        database,
        assistant_service,
        thread_states,
        maintenance,
        thread_follower,
        follower,
        changes,
    )
    run_service = RunService(
        config,
        authorizer,
        database,
        assistant_service,
        graphs,
        thread_states,
        dispatcher,
        bridge,
        deps.workspaces,
    )
    project_service = ProjectService(config, authorizer, database, deps.workspaces, deps.uploads)
    share_service = ShareService(
        config, authorizer, database, thread_service, thread_states, maintenance, deps.workspaces, quota
    )
    file_service = FileService(database, thread_service, deps.workspaces, deps.uploads)
    skill_service = SkillService(config, authorizer, database, deps.extensions, file_service, quota)
    handover = Handover(config, database, dispatcher, skill_service, share_service)
    indexer = Indexer(config, database, deps.workspaces, deps.documents, deps.embedder)
    assert deps.searcher
    services = Services(
        config=config,
        telemetry=telemetry,
        auth=auth,
        guests=GuestAuthenticator.of(project.auth if project else None, database),
        authorizer=authorizer,
        assistants=assistant_service,
        threads=thread_service,
        runs=run_service,
        schedules=ScheduleService(config, authorizer, database, run_service),
        files=file_service,
        downloads=DownloadService(auth.signer, database, file_service),
        replies=ReplyService(database, follower, thread_states, deps.workspaces),
        previews=PreviewService(
            deps.documents, deps.workspaces, auth.signer, database, project_service, share_service
        ),
        search=SearchService(authorizer, database, deps.searcher, deps.embedder, indexer),
        memory=MemoryService(config, authorizer, database),
        projects=project_service,
        shares=share_service,
        skills=skill_service,
        spending=SpendingService(config, authorizer, database, quota),
        store=StoreService(authorizer, stores),
        suggestions=SuggestionService(config, database, thread_service, lead_agent),
        users=UserService(
            authorizer,
            database,
            auth.accounts,
            run_service,
            maintenance,
            project_service,
            handover,
            skill_service,
        ),
        exports=ExportService(config, authorizer, database, thread_states, deps.workspaces),
        groups=GroupService(authorizer, database, lead_agent),
        channels=ChannelService(database),
        connections=ConnectionService(authorizer, deps.extensions, credentials),
        extensions=deps.extensions,
        follower=follower,
        streams=OpenStreams(config),
    )
    jobs = JobRunner(
        database,
        {
            WEBHOOK_JOB: webhook_job(config, database, thread_states),
            INDEX_JOB: JobKind(indexer.index, lambda: _INDEX_ATTEMPTS),
            EMBED_JOB: JobKind(indexer.embed, lambda: _INDEX_ATTEMPTS),
            **lead_agent.job_kinds(),
        },
    )
    deps.scheduler.current = ScheduleProposals(database, services.schedules, CronCreate.model_validate)
    intake = Intake(
        config, authorizer, database, thread_service, run_service, services.files, services.memory
    )
    answers = Answers(database, follower, thread_states, services.replies)
    await database.fill_reserve()
    await _start_work(services, coordination, maintenance, jobs, resources)
    tidying: list[PeriodicTask] = [partial(asyncio.to_thread, leftovers.sweep, home), database.fill_reserve]
    await resources.enter_async_context(
        every(
            lambda: config.settings.runs.sweep_seconds, tidying, partial(coordination.advisory_lock, "files")
        )
    )
    await resources.enter_async_context(
        every(lambda: _INDEX_SECONDS, [indexer.add_jobs], partial(coordination.advisory_lock, "indexing"))
    )
    await resources.enter_async_context(
        every(lambda: config.settings.runs.sweep_seconds, [deps.embedder.end_if_idle])
    )
    await resources.enter_async_context(BotSupervisor(intake, answers, coordination.advisory_lock).running())
    return services


async def _coordinate(
    config: LiveConfig, database: Database, worker: Worker, resources: AsyncExitStack
) -> Coordination:
    if not config.settings.is_cluster:
        return Coordination.for_one_process(config, database, worker)
    with needing_extra("cluster", "Redis"):
        await asyncio.to_thread(import_module, "sika.cluster.dispatch")
    from sika.cluster.dispatch import join

    return await join(config, database, worker, resources)


async def _start_work(
    sika: Services,
    coordination: Coordination,
    maintenance: ThreadMaintenance,
    jobs: JobRunner,
    resources: AsyncExitStack,
) -> None:
    """Takes on runs, and starts the periodic tasks. In a cluster, one node does each locked group."""
    config, dispatcher, lock = sika.config, coordination.dispatcher, coordination.advisory_lock
    await resources.enter_async_context(coordination.working())
    resources.push_async_callback(dispatcher.drain)
    await dispatcher.recover()
    sweeps = [
        dispatcher.recover,
        maintenance.remove_leftovers,
        maintenance.expire,
        maintenance.apply_retention,
        sika.projects.erase_deleted,
    ]
    for periodic in (
        every(lambda: config.settings.runs.sweep_seconds, [coordination.bridge.expire, config.refresh]),
        every(lambda: config.settings.runs.sweep_seconds, sweeps, partial(lock, "sweeps")),
        every(lambda: _TICK_SECONDS, [sika.schedules.fire_due], partial(lock, "crons")),
        every(lambda: _TICK_SECONDS, [jobs.start_due], partial(jobs.holding, lock)),
    ):
        await resources.enter_async_context(periodic)


async def _say_what_is_missing(services: Services, serving: ServeOptions) -> None:
    settings = services.config.settings
    if not settings.models:
        logger.warning(HOW_TO_ADD_A_MODEL)
    if serving.cluster_for != "sika worker" and not await asyncio.to_thread(web_app.is_built):
        logger.warning(
            "The web app is missing, because Node.js 20.19 or newer was not there when Sika was installed. "
            "The API works, and `sika user add EMAIL --admin` makes the first user. For the web app, "
            "install Node.js and then Sika again."
        )
    if serving.no_auth:
        user = await services.auth.accounts.sole_user(create=True)
        logger.warning("Authentication is off: every program on this machine can act as %s.", user.email)
    elif serving.cluster_for != "sika worker" and (token := await services.auth.local.setup_token()):
        # Printed, because logs are kept and sent elsewhere.
        link = f"{settings.server.public_url or serving.address}/setup?token={token}"
        await asyncio.to_thread(print, f"There is no admin yet. To become the first, open {link}", flush=True)
