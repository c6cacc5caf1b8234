"""The tools of one version of the config."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool

from sika.agent.dependencies import AgentDependencies
from sika.agent.tools.code import CodeTools
from sika.agent.tools.definitions import as_tool, function_as_tool
from sika.agent.tools.files import FileTools
from sika.agent.tools.search import SearchTools
from sika.agent.tools.web import WebFetch, WebSearch
from sika.config.imports import as_setting_error, import_object
from sika.config.settings import Settings, ToolSettings, WebFetchSettings, WebSearchSettings
from sika.errors import SettingError
from sika.sandbox.sandbox import Sandbox

CODE_TOOLS = ("python", "bash")
_GROUPS = {
    **{name: {"file:read"} for name in ("ls", "glob", "grep", "read_file")},
    **{name: {"file:write"} for name in ("write_file", "str_replace")},
    **{name: {"bash"} for name in CODE_TOOLS},
    "present_files": {"file:write", "bash"},
    **{name: {"web"} for name in ("web_search", "web_fetch")},
}
BUILT_IN = (*_GROUPS, "task")


def _entries(settings: Settings) -> list[ToolSettings]:
    """The listed tools, with those that they imply."""
    defaults = [ToolSettings(name=name) for name in BUILT_IN if name != "python"]
    entries = [*(defaults if settings.tools is None else settings.tools)]
    names = {entry.name for entry in entries}
    bash = next((entry for entry in entries if entry.name == "bash" and not entry.use), None)
    if bash and "python" not in names and not python_would_pass_guards(settings):
        entries.insert(entries.index(bash), ToolSettings(name="python", group=bash.group))
    # A file that the agent can make but not hand over is of no use.
    if names & {"write_file", *CODE_TOOLS} and "present_files" not in names:
        entries.append(ToolSettings(name="present_files"))
    return entries


def python_would_pass_guards(settings: Settings) -> bool:
    """An operator's middleware may guard `bash` by its name. Then `python` has to be asked for."""
    chosen = settings.middleware
    return chosen.sandbox.python_tool is None and any(entry.enabled for entry in chosen.custom)


def wants_tool(settings: Settings, name: str) -> bool:
    return any(entry.name == name and not entry.use for entry in _entries(settings))


def wants_sandbox(settings: Settings) -> bool:
    chosen = settings.middleware
    has_tool = any(wants_tool(settings, name) for name in CODE_TOOLS)
    return chosen.thread_data.enabled and chosen.sandbox.enabled and has_tool


def offers_python(settings: Settings, sandbox: Sandbox | None) -> bool:
    is_wanted = wants_tool(settings, "python") and settings.middleware.sandbox.python_tool is not False
    return is_wanted and sandbox is not None and "IPython" in sandbox.inventory.modules


def tool_groups(settings: Settings) -> dict[str, set[str]]:
    """The groups of each tool."""
    listed = {
        entry.name: {entry.group} if entry.group else set() if entry.use else _GROUPS.get(entry.name, set())
        for entry in _entries(settings)
        if entry.use or entry.name != "task"
    }
    return _GROUPS | listed


def load_tools(settings: Settings, deps: AgentDependencies, sandbox: Sandbox | None) -> list[BaseTool]:
    tools = []
    for entry in _entries(settings):
        with as_setting_error(("tools", entry.name), "cannot set the tool up"):
            if entry.use:
                tools.append(_imported(entry, entry.use))
            elif function := _built_in(entry, settings, deps, sandbox):
                tools.append(as_tool(function))
    return tools


def _built_in(
    entry: ToolSettings, settings: Settings, deps: AgentDependencies, sandbox: Sandbox | None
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
        return CodeTools(sandbox, deps).bash if sandbox and not sandbox.problem else None
    if entry.name == "python":
        return CodeTools(sandbox, deps).python if sandbox and offers_python(settings, sandbox) else None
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
