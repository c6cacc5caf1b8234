"""The lead agent, built once for each version of the config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Interrupt

from sika.agent import auxiliary, state
from sika.agent.assembly import assemble
from sika.agent.context import RunOptions, check_types
from sika.agent.dependencies import AgentDependencies
from sika.agent.loop import Graph
from sika.agent.middleware.approval import addressed_decisions
from sika.agent.middleware.clarification import as_answer
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import Settings
from sika.models.catalog import ModelCatalog
from sika.models.merged_stream import HttpPool
from sika.storage.records import Json

GRAPH_ID = "lead_agent"


@dataclass(frozen=True)
class _Build:
    settings: Settings
    models: ModelCatalog
    graph: Graph


class LeadAgent:
    """The lead agent as the runtime hosts it: it follows the config, and vets what runs ask of it."""

    description = "Sika's built-in agent."
    is_built_in = True

    def __init__(self, config: LiveConfig, deps: AgentDependencies) -> None:
        self._deps = deps
        config.prepare_with(self._rebuild)

    def graph(self) -> Graph:
        return self._build.graph

    def check_options(self, options: Mapping[str, Any]) -> None:
        self._build.models.choose(options)
        check_types(options)

    def check_update(self, update: Any, field: str) -> None:
        state.check_update(update, field, self.graph().stream_channels_list)

    def check_resume(self, resume: Any, interrupts: Sequence[Json]) -> Any:
        return addressed_decisions(resume, interrupts)

    def as_resume(self, graph_input: Any, interrupts: Sequence[Interrupt]) -> Command[Any] | None:
        return (
            as_answer(graph_input, interrupts)
            if self._build.settings.middleware.clarification.enabled
            else None
        )

    async def suggest(
        self, turns: Sequence[tuple[str, str]], count: int, model_name: str | None
    ) -> tuple[list[str], list[Json]]:
        """`turns` are roles with their text."""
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
