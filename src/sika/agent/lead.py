"""The lead agent: its middleware and tools for each version of the config, and its hooks into the runtime."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Interrupt

from sika.agent import auxiliary, state
from sika.agent.compaction import Compactor, TokenCounter
from sika.agent.context import RunOptions, parse_options
from sika.agent.dependencies import AgentDependencies
from sika.agent.loop import AgentLoop
from sika.agent.messages import with_ids
from sika.agent.middleware.agent_access import AgentAccess
from sika.agent.middleware.allowed_tools import ALWAYS_ALLOWED, AllowedTools
from sika.agent.middleware.approval import Approval, addressed_decisions
from sika.agent.middleware.base import ContextSource, Middleware
from sika.agent.middleware.clarification import Clarification, as_answer
from sika.agent.middleware.custom import load_custom
from sika.agent.middleware.delegation import Delegation, FailedSubagentSteps
from sika.agent.middleware.knowledge import LoadKnowledge, SearchKnowledge
from sika.agent.middleware.limits import RoomOnDisk, TokenBudget
from sika.agent.middleware.loops import LoopGuard
from sika.agent.middleware.mcp_tools import FreshExtensions, McpTools
from sika.agent.middleware.memory import Remember
from sika.agent.middleware.pictures import KeepPictures
from sika.agent.middleware.profile import Profile
from sika.agent.middleware.repair import HistoryRepair, ReplyRepair
from sika.agent.middleware.retry import ModelRetry
from sika.agent.middleware.sandbox import PythonInOrder, RunningCode
from sika.agent.middleware.scheduling import SCHEDULE_TOOL, Scheduling
from sika.agent.middleware.skills import SkillPrompt
from sika.agent.middleware.title import TITLE_JOB, Title
from sika.agent.middleware.todo_list import TodoList
from sika.agent.middleware.tool_calls import BlockingTools, StartedCalls, ToolErrors, ToolOutputBudget
from sika.agent.middleware.view_image import ViewImage
from sika.agent.middleware.workspace import ThreadData, UploadNotice
from sika.agent.partial_steps import PartialSteps
from sika.agent.request import RequestBuilder
from sika.agent.tools.definitions import ToolDefinitions
from sika.agent.tools.lookup import CallThrough
from sika.agent.tools.toolbox import load_tools, offers_python, tool_groups, wants_sandbox, wants_tool
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import Settings
from sika.errors import SettingError
from sika.models.catalog import ModelCatalog
from sika.models.merged_stream import HttpPool
from sika.runtime.graphs import Graph, GraphSource
from sika.runtime.jobs import JobKind
from sika.sandbox.sandbox import Sandbox
from sika.storage.records import Job, Json, Run

_TITLE_ATTEMPTS = 3
_FACING_THE_USER = (Title, TodoList, Clarification, KeepPictures)


@dataclass(frozen=True)
class _Build:
    settings: Settings
    models: ModelCatalog
    graph: Graph


class LeadAgent(GraphSource):
    """The lead agent as the runtime hosts it: it follows the config, and checks what runs ask of it."""

    description = "Sika's built-in agent."
    title_key = "title"
    takes_input_as_answer = True
    model_key = "model_name"

    def __init__(self, config: LiveConfig, deps: AgentDependencies) -> None:
        self._deps = deps
        config.prepare_with(self._rebuild)

    def graph(self) -> Graph:
        return self._build.graph

    def check_options(self, options: Mapping[str, Any]) -> None:
        self._build.models.choose(options)
        parse_options(options)

    def check_update(self, update: Any, field: str) -> None:
        state.check_update(update, field, self.graph().stream_channels_list)

    def check_resume(self, resume: Any, interrupts: Sequence[Json]) -> Any:
        return addressed_decisions(resume, interrupts)

    def prepared_input(self, run: Run, graph_input: Any) -> Any:
        return with_ids(graph_input, run.run_id)

    def as_resume(self, run: Run, graph_input: Any, interrupts: Sequence[Interrupt]) -> Command[Any] | None:
        can_ask = self._build.settings.middleware.clarification.enabled
        return as_answer(with_ids(graph_input, run.run_id), interrupts) if can_ask else None

    def attempt_hooks(self, context: Json) -> PartialSteps:
        hooks = PartialSteps(self._deps.database)
        hooks.has_immutable_messages = self.shared_channel("messages") is not None
        return hooks

    def shared_channel(self, name: str) -> DeltaChannel[Any] | None:
        """Nothing is known of what an operator's middleware does to messages."""
        build = self._build
        channel = None if build.settings.middleware.custom else build.graph.channels.get(name)
        return channel if isinstance(channel, DeltaChannel) else None

    def context_schema(self, graph: Graph) -> Json:
        return RunOptions.model_json_schema()

    def tool_names(self) -> list[str]:
        """Names the tools that a group's list decides on."""
        node = cast(ToolNode, self.graph().nodes["tools"].bound)
        return [name for name in node.tools_by_name if name not in ALWAYS_ALLOWED]

    def job_kinds(self) -> dict[str, JobKind]:
        """The durable jobs that the agent records. Each is done with the config that is then in force."""

        async def title(job: Job) -> None:
            await Title(
                self._build.settings.middleware.title, self._build.models, self._deps.database
            ).improve(job)

        return {TITLE_JOB: JobKind(title, lambda: _TITLE_ATTEMPTS)}

    async def suggest(
        self, turns: Sequence[tuple[str, str]], count: int, model_name: str | None
    ) -> list[str]:
        return await auxiliary.suggest(self._build.models, model_name, turns, count)

    def _rebuild(self, settings: Settings) -> None:
        models = ModelCatalog(settings.models, self._deps.http_pool)
        self._build = _Build(settings, models, assemble(settings, models, self._deps))


def make_lead_agent(config: RunnableConfig | None = None) -> Graph:
    """The lead agent with no server behind it, set up from the config file that `sika serve` would read.

    Options in `config["configurable"]`, such as `model_name`, become the defaults of every call.
    """
    live = LiveConfig(Locations.find())
    graph = LeadAgent(live, AgentDependencies.create(live, HttpPool(), database=None)).graph()
    given = (config or {}).get("configurable", {})
    return graph.with_config(
        configurable={key: given[key] for key in RunOptions.model_fields if key in given}
    )


def assemble(settings: Settings, models: ModelCatalog, deps: AgentDependencies) -> Graph:
    """Builds the graph. The first middleware is the outermost."""
    chosen = settings.middleware
    for name, section in (("title", chosen.title), ("summarization", chosen.summarization)):
        if section.enabled and section.model_name not in (None, *(model.name for model in settings.models)):
            place = (name,) if getattr(settings, name) else ("middleware", name)
            raise SettingError((*place, "model_name"), f"there is no model named '{section.model_name}'")
    sandbox = Sandbox(chosen.sandbox, deps.locations) if wants_sandbox(settings) else None
    tools = load_tools(settings, deps, sandbox)
    definitions, mcp_tools = ToolDefinitions(), McpTools(deps.extensions.mcp, deps.workspaces)
    definitions.learn(mcp_tools.lookup_tools)
    compactor_for = None
    if chosen.summarization.enabled:
        counter = TokenCounter(settings.memory.token_counting)
        compactor_for = partial(Compactor, chosen.summarization, models, counter)
    loader = LoadKnowledge(deps.database, settings, deps.extensions.user_skills) if deps.database else None
    outer = [
        CallThrough(deps.extensions.mcp),
        PythonInOrder(),
        *([ToolOutputBudget(chosen.tool_output, deps.workspaces)] if chosen.tool_output.enabled else []),
        ToolErrors(deps),
        *([loader, AllowedTools()] if loader else []),
        Approval(chosen.approval, has_python=offers_python(settings, sandbox)),
        FreshExtensions(deps.extensions),
        mcp_tools,
        Profile(tool_groups(settings)),
        SkillPrompt(deps.extensions),
        *([AgentAccess(deps.database)] if deps.database else []),
        *_features(settings, models, deps, sandbox),
    ]
    inner = [*load_custom(chosen.custom), *_innermost(settings, models, deps)]

    def compiled(name: str, outer: list[Middleware]) -> Graph:
        """Compiles one agent. An operator's middleware follows the builder, and so sees the whole request."""
        sources = [link for link in (*outer, *inner) if isinstance(link, ContextSource)]
        builder = RequestBuilder(sources, models, definitions, compactor_for)
        around_model = loader.loaded if loader else nullcontext
        return AgentLoop(models, tools, definitions, [*outer, builder, *inner], around_model).compile(name)

    if chosen.delegation.enabled:
        subagent = compiled("subagent", [link for link in outer if not isinstance(link, _FACING_THE_USER)])
        delegation = Delegation(chosen.delegation, subagent, by_default=wants_tool(settings, "task"))
        outer = [FailedSubagentSteps(subagent), *outer, delegation]
    graph = compiled("lead_agent", outer)
    deps.sandboxes.use(sandbox)  # Last, since settings that are refused must change nothing.
    return graph


def _features(
    settings: Settings, models: ModelCatalog, deps: AgentDependencies, sandbox: Sandbox | None
) -> Iterator[Middleware]:
    chosen = settings.middleware
    has_files = chosen.thread_data.enabled
    if has_files:
        yield ThreadData()
        yield KeepPictures(deps.workspaces)
    if has_files and chosen.uploads.enabled:
        yield UploadNotice(deps)
    if sandbox:
        tools = ("bash", "python") if offers_python(settings, sandbox) else ("bash",)
        yield RunningCode(sandbox, deps.sandboxes.slots, tools)
    yield from _knowledge(settings, deps)
    if chosen.title.enabled:
        yield Title(chosen.title, models, deps.database)
    if chosen.todo_list.enabled:
        yield TodoList()
    if has_files and chosen.view_image.enabled:
        yield ViewImage(models, deps.workspaces, deps.documents)
    if chosen.clarification.enabled:
        yield Clarification()
    is_name_taken = any(entry.name == SCHEDULE_TOOL for entry in settings.tools or ())
    if deps.database and chosen.scheduling.enabled and not is_name_taken:
        yield Scheduling(deps.database, deps.scheduler)


def _knowledge(settings: Settings, deps: AgentDependencies) -> Iterator[Middleware]:
    own_tools = {entry.name for entry in settings.tools or () if entry.use}
    can_read = settings.middleware.thread_data.enabled and wants_tool(settings, "read_file")
    if deps.database and deps.searcher and can_read and "search_knowledge" not in own_tools:
        yield SearchKnowledge(deps.database, deps.searcher)
    if deps.database and settings.memory.enabled and "remember" not in own_tools:
        yield Remember(deps.database, settings.memory)


def _innermost(settings: Settings, models: ModelCatalog, deps: AgentDependencies) -> Iterator[Middleware]:
    """Yields the innermost middleware, which see what really goes to the provider and to the tools."""
    chosen = settings.middleware
    if chosen.loop_detection.enabled:
        yield LoopGuard(chosen.loop_detection)
    if settings.token_budget.enabled:
        yield TokenBudget(settings.token_budget)
    if settings.limits.disk_bytes:
        yield RoomOnDisk(deps.uploads.quota)
    if deps.database:
        yield StartedCalls(deps.database)
    yield BlockingTools()
    yield HistoryRepair(models)
    yield ReplyRepair()
    if chosen.model_retry.enabled:
        yield ModelRetry(chosen.model_retry)
