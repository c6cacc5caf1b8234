"""The tools of one version of the config."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool

from sika.agent.dependencies import AgentDependencies
from sika.agent.tools.bash import Bash
from sika.agent.tools.definitions import as_tool, function_as_tool
from sika.agent.tools.files import FileTools
from sika.agent.tools.search import SearchTools
from sika.agent.tools.web import WebFetch, WebSearch
from sika.config.imports import as_setting_error, import_object
from sika.config.settings import Settings, ToolSettings, WebFetchSettings, WebSearchSettings
from sika.errors import SettingError
from sika.workspace.sandbox.shell import Shell

_GROUPS = {
    **{name: {"file:read"} for name in ("ls", "glob", "grep", "read_file")},
    **{name: {"file:write"} for name in ("write_file", "str_replace")},
    "bash": {"bash"},
    "present_files": {"file:write", "bash"},
    **{name: {"web"} for name in ("web_search", "web_fetch")},
}
BUILT_IN = (*_GROUPS, "task")


def wants_tool(settings: Settings, name: str) -> bool:
    return settings.tools is None or any(entry.name == name and not entry.use for entry in settings.tools)


def wants_shell(settings: Settings) -> bool:
    chosen = settings.middleware
    return chosen.thread_data.enabled and chosen.sandbox.enabled and wants_tool(settings, "bash")


def tool_groups(settings: Settings) -> dict[str, set[str]]:
    """The groups of each tool."""
    listed = {
        entry.name: {entry.group} if entry.group else set() if entry.use else _GROUPS.get(entry.name, set())
        for entry in settings.tools or ()
        if entry.use or entry.name != "task"
    }
    return _GROUPS | listed


def load_tools(settings: Settings, deps: AgentDependencies, shell: Shell | None) -> list[BaseTool]:
    entries = [ToolSettings(name=name) for name in BUILT_IN] if settings.tools is None else [*settings.tools]
    # A file that the agent can make but not hand over is of no use.
    names = {entry.name for entry in entries}
    if names & {"write_file", "bash"} and "present_files" not in names:
        entries.append(ToolSettings(name="present_files"))
    tools = []
    for entry in entries:
        with as_setting_error(("tools", entry.name), "cannot set the tool up"):
            if entry.use:
                tools.append(_imported(entry, entry.use))
            elif function := _built_in(entry, settings, deps, shell):
                tools.append(as_tool(function))
    return tools


def _built_in(
    entry: ToolSettings, settings: Settings, deps: AgentDependencies, shell: Shell | None
) -> Callable[..., Any] | None:
    """Gives a built-in tool's method. None if a middleware brings it, or if it is withheld here."""
    if entry.name not in BUILT_IN:
        raise SettingError(
            ("tools", entry.name), f"give `use`, or the name of a built-in tool: {', '.join(BUILT_IN)}"
        )
    if entry.name == "web_search":
        return WebSearch(WebSearchSettings(**entry.arguments)).web_search
    if entry.name == "web_fetch":
        workspaces = deps.workspaces if settings.middleware.thread_data.enabled else None
        own = WebFetchSettings(**entry.arguments)
        return WebFetch(own, deps.converter, settings.middleware.uploads, workspaces=workspaces).web_fetch
    if entry.arguments:
        raise SettingError(("tools", entry.name, *entry.arguments), "this tool takes no settings here")
    if entry.name == "task" or not settings.middleware.thread_data.enabled:
        return None
    if entry.name == "bash":
        return Bash(shell, deps.workspaces).bash if shell and not shell.problem else None
    search = SearchTools(deps)
    files = FileTools(deps, settings.middleware.sandbox.read_file_output_max_chars)
    method: Callable[..., Any] = getattr(search if hasattr(search, entry.name) else files, entry.name)
    return method


def _imported(entry: ToolSettings, path: str) -> BaseTool:
    key = ("tools", entry.name)
    found: Any = import_object(path, (*key, "use"))
    if isinstance(found, type) and issubclass(found, BaseTool):
        found = found(**entry.arguments)
    elif entry.arguments:
        raise SettingError((*key, *entry.arguments), "only a tool class takes settings")
    if not (isinstance(found, BaseTool) or callable(found)):
        raise SettingError((*key, "use"), f"'{path}' is not a tool, a tool class or a function")
    loaded: BaseTool = found if isinstance(found, BaseTool) else function_as_tool(found)
    return loaded.model_copy(update={"name": entry.name})
