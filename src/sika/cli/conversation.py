"""`sika doctor --conversation`: a short thread with each configured model, through the real agent.

It takes the turns at which providers refuse a history that they had accepted until then. All models share
the one thread, so each also has to take over from the one before.
"""

import asyncio
import io
import tempfile
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError

from sika.agent.auxiliary import auxiliary_call
from sika.agent.dependencies import AgentDependencies
from sika.agent.lead import assemble
from sika.config.middleware import Amount, MiddlewareSettings, SummarizationSettings, Switch
from sika.config.settings import ModelSettings, Settings, ToolSettings
from sika.models.catalog import ModelCatalog
from sika.models.failures import ModelCallError
from sika.runtime.graphs import Graph
from sika.storage.records import Json
from sika.workspace import paths
from sika.workspace.workspaces import Workspaces

_OWNER = _THREAD = "doctor"
_MAX_STEPS = 12
_SUMMARY_SECONDS = 300


@dataclass(frozen=True)
class _Turn:
    name: str
    text: str
    expected: str  # in a right answer
    upload: tuple[str, bytes] | None = None
    options: Json = field(default_factory=dict)
    summarizes: bool = False


@dataclass(frozen=True)
class Outcome:
    """How the conversation with one model went."""

    model: str
    turns: list[str]  # that the provider accepted
    wrong: list[str]  # of those, the ones that the model got wrong
    refusal: tuple[str, ModelCallError] | None


async def talk_to_models(settings: Settings, deps: AgentDependencies) -> AsyncIterator[Outcome]:
    """Yields the outcome for each model. The agent can only read, and only in a temporary folder."""
    scratch = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="sika-")
    try:
        locations = replace(deps.locations, home=Path(scratch.name))
        deps = replace(deps, workspaces=Workspaces(locations, lambda: deps.extensions.skills.tree))
        models = await asyncio.to_thread(ModelCatalog, settings.models, deps.http_pool)
        graphs = await asyncio.to_thread(_graphs, settings, models, deps)
        for number, model in enumerate(settings.models):
            turns = await asyncio.to_thread(list, _turns(model, number))
            yield await _talk_to(model, turns, graphs, models, deps)
    finally:
        await asyncio.to_thread(scratch.cleanup)


def _turns(model: ModelSettings, number: int) -> Iterator[_Turn]:
    """Yields a model's turns, with files of its own, so that it cannot copy the last model's answers."""
    door, safe = str(4711 + number), str(2903 + number)
    if model.supports_tools:
        for name, code in ((f"door-{number}.txt", door), (f"safe-{number}.txt", safe)):
            upload = name, f"The code is {code}.".encode()
            yield _Turn("an upload", f"What is the code in {name}?", code, upload)
    else:
        yield _Turn("a question", f"The first code is {door}. Repeat it.", door)
    if model.supports_tools and model.supports_vision:
        name = f"square-{number}.png"
        question = f"Look at {name}. What color is it? Answer in English."
        yield _Turn("an image", question, "red", (name, _red_square()))
    effort = {"reasoning_effort": "low"} if model.supports_reasoning_effort else {}
    yield _Turn("plan mode", "What is 20 plus 22?", "42", options={"is_plan_mode": True, **effort})
    yield _Turn("a summary", "What is 30 plus 33?", "63", summarizes=True)


def _red_square() -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.new("RGB", (128, 128), "red").save(file, "PNG")
    return file.getvalue()


def _graphs(settings: Settings, models: ModelCatalog, deps: AgentDependencies) -> dict[bool, Graph]:
    """Builds the agent as it is (False) and one that summarizes at once (True), on one checkpointer."""
    saver = InMemorySaver()
    at_once = SummarizationSettings(
        trigger=[Amount(type="messages", value=3)], keep=Amount(type="messages", value=1)
    )
    graphs = {}
    for summarizes, summarization in ((False, SummarizationSettings()), (True, at_once)):
        middleware = MiddlewareSettings(summarization=summarization, clarification=Switch(enabled=False))
        changes = {"tools": [ToolSettings(name="read_file")], "middleware": middleware}
        harmless = settings.model_copy(update=changes)
        graphs[summarizes] = assemble(harmless, models, deps).copy({"checkpointer": saver})
    return graphs


async def _talk_to(
    model: ModelSettings,
    turns: list[_Turn],
    graphs: dict[bool, Graph],
    models: ModelCatalog,
    deps: AgentDependencies,
) -> Outcome:
    files, outcome = deps.workspaces.of(_OWNER, _THREAD), Outcome(model.name, [], [], None)
    await asyncio.to_thread(files.create)
    for turn in turns:
        if turn.upload:
            await asyncio.to_thread(files.write, paths.parse(paths.UPLOADS) / turn.upload[0], turn.upload[1])
        options = {"model_name": model.name, "tool_groups": ["file:read"], **turn.options}
        config: RunnableConfig = {
            "configurable": {"user_id": _OWNER, "thread_id": _THREAD, **options},
            "recursion_limit": _MAX_STEPS,
        }
        graph = graphs[turn.summarizes]
        before = (await graph.aget_state(config)).values.get("summary")
        try:
            state = await graph.ainvoke({"messages": [("user", turn.text)]}, config)
            if turn.summarizes and state.get("summary") == before:
                # The agent goes on without a summary that fails, so this brings the cause to light.
                prompt = f"Summarize this question: {turn.text}"
                await auxiliary_call(models, model.name, prompt, _SUMMARY_SECONDS)
        except ModelCallError as error:
            return replace(outcome, refusal=(turn.name, error))
        except GraphRecursionError:
            state = {}
        outcome.turns.append(turn.name)
        is_right = bool(state) and turn.expected in state["messages"][-1].text.lower()
        if not is_right or (turn.summarizes and state.get("summary") == before):
            outcome.wrong.append(turn.name)
    return outcome
