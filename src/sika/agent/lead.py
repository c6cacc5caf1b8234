"""Builds the lead agent's graph, once for each version of the config."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from sika.agent import state
from sika.agent.loop import AgentLoop, Graph
from sika.agent.middleware.custom import load_custom
from sika.agent.options import RUN_OPTIONS
from sika.agent.tools.toolbox import load_tools
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import Settings
from sika.models.catalog import ModelCatalog
from sika.models.transport import Transport

GRAPH_ID = "lead_agent"


@dataclass(frozen=True)
class _Build:
    graph: Graph
    models: ModelCatalog


class LeadAgent:
    """The lead agent as the runtime hosts it: it follows the config, and vets what runs ask of it."""

    description = "Sika's built-in agent."

    def __init__(self, config: LiveConfig, transport: Transport) -> None:
        self._transport = transport
        config.prepare_with(self._rebuild)

    def graph(self) -> Graph:
        return self._build.graph

    def check_options(self, options: Mapping[str, Any]) -> None:
        self._build.models.choose(options)

    def check_update(self, update: Any, field: str) -> None:
        state.check_update(update, field)

    def _rebuild(self, settings: Settings) -> None:
        models = ModelCatalog(settings.models, self._transport)
        custom = load_custom(settings.middleware.custom)
        tools = [
            *load_tools(settings.tools),
            *(tool for link in custom for tool in getattr(link, "tools", ())),
        ]
        self._build = _Build(AgentLoop(models, tools, custom).compile(), models)


def make_lead_agent(config: RunnableConfig | None = None) -> Graph:
    """The lead agent with no server behind it, set up from the config file that `sika serve` would read.

    Options in `config["configurable"]`, such as `model_name`, become the defaults of every call.
    """
    graph = LeadAgent(LiveConfig(Locations.find()), Transport()).graph()
    given = (config or {}).get("configurable", {})
    return graph.with_config(configurable={key: given[key] for key in RUN_OPTIONS if key in given})
