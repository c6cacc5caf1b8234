"""Has a real model do each task on a Sika server of its own, and prints how it did: `make eval`."""

import argparse
import asyncio
import json
import logging
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import stand_in_web
from support.chat import AGENT, Chat
from support.knowledge import User
from support.server import SIKA, Server
from tasks import TASKS, Outcome, Task

from sika.agent.tools.toolbox import BUILT_IN
from sika.cli import local_model
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import ModelSettings
from sika.errors import SikaError
from sika.storage.records import Json

HERE = Path(__file__).parent

# A model call and its tool calls are a step each.
_STEP_LIMIT = 24
_GO_ON = "Use your own judgement, and go on."


@dataclass(frozen=True)
class Result:
    kind: str
    name: str
    failure: str | None
    model_calls: int
    input_tokens: int
    output_tokens: int
    seconds: float
    messages: list[Json]


async def attempt(user: User, task: Task, web: str) -> Result:
    if task.earlier:
        await _ask(await user.chat(), task.earlier)
    metadata = {"project_id": await user.project(*task.project.items())} if task.project else {}
    chat = await user.chat(**metadata)
    if task.earlier or task.project:
        await user.indexed(patience=600)
    started = time.monotonic()
    if task.uploads:
        (await chat.upload(*task.uploads.items(), wait=True)).raise_for_status()
    for question in task.questions:
        run = await _ask(chat, question.replace("{web}", web))
        if await chat.status() == "interrupted":
            run = await _ask(chat, _GO_ON)
    values, runs = await chat.values(), await user.client.runs.list(chat.id)
    failure = f"the run failed: {run['error']['message']}" if run["error"] else None
    spent = [
        sum(run[key] for run in runs)
        for key in ("llm_call_count", "total_input_tokens", "total_output_tokens")
    ]
    failure = failure or task.check(await _outcome(chat, values))
    return Result(task.kind, task.name, failure, *spent, time.monotonic() - started, values["messages"])


async def _ask(chat: Chat, text: str) -> Json:
    run = await chat.client.runs.create(
        chat.id, AGENT, input={"messages": [text]}, config={"recursion_limit": _STEP_LIMIT}
    )
    await chat.follow(run["run_id"])
    return await chat.run(run["run_id"])


async def _outcome(chat: Chat, values: Json) -> Outcome:
    replies = [message for message in values["messages"] if message["type"] == "ai"]
    content = replies[-1]["content"]
    files = {}
    for path in values.get("artifacts", ()):
        response = await chat.client.http.client.get(f"/threads/{chat.id}/artifacts{quote(path)}")
        files[PurePosixPath(path).name] = response.content
    return Outcome(
        answer=content if isinstance(content, str) else "".join(block.get("text", "") for block in content),
        tools=[call["name"] for reply in replies for call in reply["tool_calls"]],
        files=files,
    )


def _config(model: ModelSettings, web: str, seconds: float) -> Json:
    """Sika's defaults, but for the web tools. No MCP server or skill of the user's takes part."""
    pointed = {
        "web_search": {"provider": "searxng", "base_url": web},
        "web_fetch": {"allowed_networks": ["127.0.0.1/32"]},
    }
    return {
        "models": [model.model_dump(exclude_defaults=True)],
        "tools": [{"name": name, **pointed.get(name, {})} for name in BUILT_IN],
        "middleware": {"custom": [{"use": "stand_in_web:OnlyThesePages", "address": web}]},
        "runs": {"timeout_seconds": seconds},
    }


async def evaluate(model: ModelSettings, tasks: Sequence[Task], seconds: float, folder: Path) -> list[Result]:
    """Writes each task's transcript into `folder` as soon as it is done."""
    results = []
    async with stand_in_web.serving() as web:
        with tempfile.TemporaryDirectory() as home:
            environment = os.environ | {"PYTHONPATH": str(HERE)}
            server = Server(Path(home), _config(model, web, seconds), environment=environment)
            server.command = [*SIKA, *server.arguments, "--home", server.home, "--config", server.config_file]
            try:
                server.start()
                for number, task in enumerate(tasks, start=1):
                    # A new user each time, so that no task is remembered in the next.
                    results.append(result := await attempt(await User.new(server), task, web))
                    transcript = json.dumps(asdict(result), indent=1, ensure_ascii=False)
                    (folder / f"{number:03}-{task.name}.json").write_text(transcript)
                    print(f"{task.name}: {result.failure or 'passed'}", file=sys.stderr, flush=True)
            finally:
                server.stop()
    return results


def table(results: Sequence[Result]) -> str:
    def row(label: str, group: Sequence[Result]) -> str:
        passed = sum(result.failure is None for result in group)
        means = [
            sum(getattr(result, figure) for result in group) / len(group)
            for figure in ("model_calls", "input_tokens", "output_tokens", "seconds")
        ]
        figures = " | ".join([f"{means[0]:.1f}", *(f"{mean:,.0f}" for mean in means[1:])])
        return f"| {label} | {passed} of {len(group)} ({passed / len(group):.0%}) | {figures} |"

    kinds = dict.fromkeys(result.kind for result in results)
    return "\n".join(
        [
            "| Tasks | Passed | Steps a task | Input tokens | Output tokens | Seconds |",
            "|---|---|---|---|---|---|",
            *(row(kind, [result for result in results if result.kind == kind]) for kind in kinds),
            row("all", results),
        ]
    )


def _configured(name: str | None, config: Path | None) -> ModelSettings:
    models = LiveConfig(Locations.find(config=config)).settings.models
    if found := next((model for model in models if name in (None, model.name)), None):
        return found
    raise SikaError(f"Name a configured model with --model. There are: {[model.name for model in models]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a model's name in the config; by default, the first")
    parser.add_argument("--config", type=Path, help="by default, the one that `sika serve` reads")
    parser.add_argument("--local-model", metavar="HF_ID", help="run this open model instead")
    parser.add_argument("--tasks", nargs="+", choices=[task.name for task in TASKS], metavar="NAME")
    parser.add_argument("--rounds", type=int, default=1, help="how often each task is tried")
    parser.add_argument("--seconds", type=float, default=600, help="the time limit of a turn")
    parser.add_argument("--out", type=Path, help="the folder for the transcripts")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    folder = options.out or HERE / "results" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
    tasks = [task for task in TASKS if task.name in (options.tasks or [task.name])] * options.rounds
    with ExitStack() as ending:
        try:
            if options.local_model:
                model = ending.enter_context(local_model.running(options.local_model))
            else:
                model = _configured(options.model, options.config)
        except SikaError as error:
            sys.exit(str(error))
        folder.mkdir(parents=True, exist_ok=True)
        results = asyncio.run(evaluate(model, tasks, options.seconds, folder))
    print(table(results), f"The transcripts are in {folder}.", sep="\n\n")


if __name__ == "__main__":
    main()
