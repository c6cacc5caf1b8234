"""The lead agent, built once for each version of the config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Interrupt

from sika.agent import auxiliary, state
from sika.agent.assembly import assemble
from sika.agent.context import RunOptions, parse_options
from sika.agent.dependencies import AgentDependencies
from sika.agent.messages import with_ids
from sika.agent.middleware.approval import addressed_decisions
from sika.agent.middleware.clarification import as_answer
from sika.agent.middleware.title import TITLE_JOB, Title
from sika.agent.partial_steps import PartialSteps
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import Settings
from sika.models.catalog import ModelCatalog
from sika.models.merged_stream import HttpPool
from sika.runtime.graphs import Graph, GraphSource
from sika.runtime.jobs import JobKind
from sika.storage.records import Job, Json, Run

GRAPH_ID = "lead_agent"
_TITLE_ATTEMPTS = 3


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

    def as_resume(self, run: Run, graph_input: Any, interrupts: Sequence[Interrupt]) -> Command[Any] | None:
        can_ask = self._build.settings.middleware.clarification.enabled
        return as_answer(with_ids(graph_input, run.run_id), interrupts) if can_ask else None

    def attempt_hooks(self, context: Json) -> PartialSteps:
        return PartialSteps()

    def context_schema(self, graph: Graph) -> Json:
        return RunOptions.model_json_schema()

    def job_kinds(self) -> dict[str, JobKind]:
        """The durable jobs that the agent records. Each is done with the config that is then in force."""

        async def title(job: Job) -> None:
            await Title(
                self._build.settings.middleware.title, self._build.models, self._deps.database
            ).improve(job)

        return {TITLE_JOB: JobKind(title, lambda: _TITLE_ATTEMPTS)}

    async def suggest(
        self, turns: Sequence[tuple[str, str]], count: int, model_name: str | None
    ) -> tuple[list[str], list[Json]]:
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
