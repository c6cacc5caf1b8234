"""Which middleware and tools one version of the config gives the lead agent, and in what order."""

from collections.abc import Iterator
from functools import partial

from sika.agent.compaction import Compactor, TokenCounter
from sika.agent.dependencies import AgentDependencies
from sika.agent.loop import AgentLoop
from sika.agent.middleware.approval import Approval
from sika.agent.middleware.base import ContextSource, Middleware
from sika.agent.middleware.clarification import Clarification
from sika.agent.middleware.custom import load_custom
from sika.agent.middleware.delegation import Delegation
from sika.agent.middleware.loops import LoopGuard
from sika.agent.middleware.mcp_tools import FreshExtensions, McpTools
from sika.agent.middleware.profile import Profile
from sika.agent.middleware.repair import HistoryRepair, ReplyRepair
from sika.agent.middleware.retry import ModelRetry
from sika.agent.middleware.skills import SkillPrompt
from sika.agent.middleware.title import Title
from sika.agent.middleware.todo_list import TodoList
from sika.agent.middleware.tool_calls import BlockingTools, StartedCalls, ToolErrors, ToolOutputBudget
from sika.agent.middleware.view_image import ViewImage
from sika.agent.middleware.workspace import Sandbox, ThreadData, UploadNotice
from sika.agent.request import RequestBuilder
from sika.agent.tools.definitions import ToolDefinitions
from sika.agent.tools.lookup import CallThrough
from sika.agent.tools.toolbox import load_tools, tool_groups, wants_shell, wants_tool
from sika.config.settings import Settings
from sika.errors import SettingError
from sika.models.catalog import ModelCatalog
from sika.runtime.graphs import Graph
from sika.workspace.sandbox.shell import Shell

_FACING_THE_USER = (Title, TodoList, Clarification)


def assemble(settings: Settings, models: ModelCatalog, deps: AgentDependencies) -> Graph:
    chosen = settings.middleware
    for name, section in (("title", chosen.title), ("summarization", chosen.summarization)):
        if section.enabled and section.model_name not in (None, *(model.name for model in settings.models)):
            place = (name,) if getattr(settings, name) else ("middleware", name)
            raise SettingError((*place, "model_name"), f"there is no model named '{section.model_name}'")
    shell = Shell(chosen.sandbox, deps.locations) if wants_shell(settings) else None
    tools = load_tools(settings, deps, shell)
    definitions, mcp_tools = ToolDefinitions(), McpTools(deps.extensions.mcp, deps.workspaces)
    definitions.learn(mcp_tools.lookup_tools)
    compactor_for = None
    if chosen.summarization.enabled:
        counter = TokenCounter(settings.memory.token_counting)
        compactor_for = partial(Compactor, chosen.summarization, models, counter)
    outer = [
        CallThrough(deps.extensions.mcp),
        *([ToolOutputBudget(chosen.tool_output, deps.workspaces)] if chosen.tool_output.enabled else []),
        ToolErrors(deps),
        Approval(chosen.approval),
        FreshExtensions(deps.extensions),
        mcp_tools,
        Profile(tool_groups(settings)),
        SkillPrompt(deps.extensions.skills),
        *_chain(settings, models, deps, shell),
    ]
    inner = [*load_custom(chosen.custom), *_guards(settings, models, deps)]

    def compiled(name: str, outer: list[Middleware]) -> Graph:
        """An operator's middleware comes after the builder, and so sees the whole request."""
        sources = [link for link in (*outer, *inner) if isinstance(link, ContextSource)]
        builder = RequestBuilder(sources, models, definitions, compactor_for)
        return AgentLoop(models, tools, definitions, [*outer, builder, *inner]).compile(name)

    if chosen.delegation.enabled:
        subagent = compiled("subagent", [link for link in outer if not isinstance(link, _FACING_THE_USER)])
        outer.append(Delegation(chosen.delegation, subagent, by_default=wants_tool(settings, "task")))
    return compiled("lead_agent", outer)


def _chain(
    settings: Settings, models: ModelCatalog, deps: AgentDependencies, shell: Shell | None
) -> Iterator[Middleware]:
    chosen = settings.middleware
    has_files = chosen.thread_data.enabled
    if has_files:
        yield ThreadData()
    if has_files and chosen.uploads.enabled:
        yield UploadNotice(deps)
    if shell:
        yield Sandbox(shell)
    if chosen.title.enabled:
        yield Title(chosen.title, models, deps.database)
    if chosen.todo_list.enabled:
        yield TodoList()
    if has_files and chosen.view_image.enabled:
        yield ViewImage(models, deps.workspaces)
    if chosen.clarification.enabled:
        yield Clarification()


def _guards(settings: Settings, models: ModelCatalog, deps: AgentDependencies) -> Iterator[Middleware]:
    """Innermost, so that they see what really goes to the provider and to the tools."""
    chosen = settings.middleware
    if chosen.loop_detection.enabled:
        yield LoopGuard(chosen.loop_detection)
    if deps.database:
        yield StartedCalls(deps.database)
    yield BlockingTools()
    yield HistoryRepair(models)
    yield ReplyRepair()
    if chosen.model_retry.enabled:
        yield ModelRetry(chosen.model_retry)
