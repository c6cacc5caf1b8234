"""Builds the lead agent's graph, once for each version of the config."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from sika.agent import state
from sika.agent.middleware.chain import Chain
from sika.agent.middleware.custom import load_custom
from sika.agent.middleware.selection import Selection
from sika.agent.options import RUN_OPTIONS
from sika.agent.prompt import SYSTEM_PROMPT
from sika.agent.tools.toolbox import load_tools
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import Settings
from sika.models.catalog import ModelCatalog
from sika.models.transport import Transport

GRAPH_ID = "lead_agent"

Graph = Pregel[Any, Any, Any, Any]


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
        graph = create_agent(
            cast(BaseChatModel, None),  # Selection supplies one for each call.
            system_prompt=SYSTEM_PROMPT,
            middleware=[Chain([Selection(models, tools), *custom])],
            state_schema=state.ThreadState,
        )
        self._build = _Build(graph, models)


def make_lead_agent(config: RunnableConfig | None = None) -> Graph:
    """The lead agent with no server behind it, set up from the config file that `sika serve` would read.

    Options in `config["configurable"]`, such as `model_name`, become the defaults of every call.
    """
    graph = LeadAgent(LiveConfig(Locations.find()), Transport()).graph()
    given = (config or {}).get("configurable", {})
    return graph.with_config(configurable={key: given[key] for key in RUN_OPTIONS if key in given})
