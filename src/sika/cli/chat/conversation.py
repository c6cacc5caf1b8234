"""One chat: opening it, sending to it, and following its runs. Both forms of the command use it."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, cast

import httpx
from langgraph_sdk.schema import Command

from sika.cli.chat import files
from sika.cli.chat.agent import LEAD_AGENT, Agent
from sika.cli.chat.messages import Message, messages_in
from sika.cli.chat.questions import BREAKPOINT, Approval, Question, pauses_of
from sika.cli.chat.screen import Screen
from sika.cli.chat.server import Json, Server
from sika.cli.chat.status import ChatError, Status
from sika.cli.chat.terminal import on_ctrl_c
from sika.cli.chat.text import as_text
from sika.cli.chat.transcript import Transcript

_ACTIVE = ("pending", "running")


class Conversation:
    def __init__(self, server: Server, screen: Screen, agent: Agent) -> None:
        self.agent = agent
        self.id = ""  # A new chat is made with its first message.
        self.title = ""
        self.pauses: list[Question | Approval] = []
        self.last_run: Json = {}
        # The files that the latest run presented, and the messages that were there before it.
        self.presented: list[str] = []
        self._earlier: list[Message] = []
        self._server = server
        self._screen = screen
        self._values: Any = None
        self._stop: asyncio.Event | None = None

    @property
    def messages(self) -> list[Message]:
        return messages_in(self._values)

    @property
    def artifacts(self) -> list[str]:
        found = self._values.get("artifacts") if isinstance(self._values, dict) else None
        return [path for path in found if isinstance(path, str)] if isinstance(found, list) else []

    @property
    def is_running(self) -> bool:
        return self.last_run.get("status") in _ACTIVE

    @property
    def answer(self) -> str:
        """The replies that the latest run ended with or, from a graph without messages, its state."""
        if not self.agent.takes_messages:
            return as_text(self._values, indent=2) if self._values else ""
        old = {message.id for message in self._earlier}
        last = takewhile(
            lambda m: m.role == "ai" and not m.calls and m.id not in old, reversed(self.messages)
        )
        return "\n\n".join(message.text for message in reversed(list(last)) if message.text)

    @property
    def answer_as_markdown(self) -> str:
        return self.answer if self.agent.takes_messages else f"```json\n{self.answer}\n```"

    async def open(self, chat_id: str, *, keeps_agent: bool) -> None:
        """Loads a chat. With `keeps_agent`, it goes on with the agent and the model of its last run."""
        chat = await self._server.chat(chat_id)
        runs = cast(list[Json], await self._server.sdk.runs.list(chat_id, limit=20))
        self.id = chat_id
        self.last_run = next((run for run in runs if run["status"] == "running"), runs[0] if runs else {})
        await self._load()
        graph_id = chat["metadata"].get("graph_id", LEAD_AGENT)
        if not keeps_agent and self.last_run and graph_id != self.agent.graph_id:
            raise ChatError(
                f"This chat holds the state of {graph_id}, so {self.agent.name} cannot go on with it."
            )
        if keeps_agent and self.last_run:
            agent = await Agent.find(self._server, self.last_run["assistant_id"], graph_id)
            self.agent = agent.as_in(self.last_run["kwargs"].get("context") or {})

    async def send(self, text: str, paths: list[Path]) -> Status:
        """Sends a message or, if questions wait, takes the text as their answer."""
        questions = [pause for pause in self.pauses if isinstance(pause, Question)]
        if questions and not paths:
            return await self.resume({question.id: question.answer(text) for question in questions})
        return await self._stoppable(self._send(text, paths))

    async def resume(self, answers: Json) -> Status:
        """Answers pauses by their ids, so that an answer cannot reach a question that came later."""
        return await self._stoppable(
            self._run(command=None if BREAKPOINT.id in answers else {"resume": answers})
        )

    async def rejoin(self) -> Status:
        """Follows the run in progress, or else tells how the last one ended."""
        if self.is_running:
            return await self._stoppable(self._follow())
        return Status.WAITING if self.pauses else self._outcome(self.last_run.get("error"))

    async def save(self, paths: list[str], folder: Path) -> Status:
        """Saves as many of the files as it can."""

        async def save_all() -> Status:
            status = Status.DONE
            for path in paths:
                try:
                    with self._server.explained():
                        self._screen.note(f"Saved {await files.save(self._server, self.id, path, folder)}")
                except ChatError as error:
                    self._screen.error(str(error))
                    status = Status.FAILED
            return status

        return await self._stoppable(save_all())

    async def _stoppable(self, work: Coroutine[Any, Any, Status]) -> Status:
        """Does `work` under the spinner. Ctrl-C stops its run. With none, or the second time, it gives up."""
        task = asyncio.create_task(work)

        def interrupt() -> None:
            if self._stop and not self._stop.is_set():
                self._stop.set()
            else:
                task.cancel()

        try:
            with on_ctrl_c(interrupt):
                async with self._screen.working():
                    await asyncio.wait([task])
        finally:
            task.cancel()
            self._stop = None
        if task.cancelled():
            self._screen.note("Left the run, which may go on." if self.is_running else "Cancelled.", "yellow")
            return Status.STOPPED
        return task.result()

    async def _send(self, text: str, paths: list[Path]) -> Status:
        is_new = not self.id
        self.id = self.id or (await self._server.sdk.threads.create())["thread_id"]
        try:
            self._screen.activity = "Uploading" if paths else ""
            drafts = await files.upload(self._server, self.id, paths)
            self._screen.activity = ""
            return await self._run(self.agent.input(text, drafts))
        except (httpx.HTTPStatusError, ChatError):
            if is_new and not self.last_run:  # A first message that is refused leaves no empty chat.
                with suppress(httpx.HTTPError):
                    await self._server.sdk.threads.delete(self.id)
                self.id = ""
            raise

    async def _run(self, graph_input: Json | None = None, command: Command | None = None) -> Status:
        await self._load()  # Another client may have added to the chat.
        if command and not command["resume"].keys() <= {pause.id for pause in self.pauses}:
            raise ChatError(
                "That was answered elsewhere in the meantime, so nothing was sent.", Status.FAILED
            )
        self._stop = asyncio.Event()  # From here on there may be a run, which Ctrl-C must not leave behind.
        run = await self._server.sdk.runs.create(
            self.id, self.agent.id, input=graph_input, command=command, context=self.agent.context()
        )
        self.last_run = cast(Json, run)
        return await self._follow()

    async def _follow(self) -> Status:
        self._stop = stop = self._stop or asyncio.Event()
        self._earlier, self.presented, self.pauses, had = self.messages, [], [], self.artifacts
        transcript, run_id = Transcript(self._screen, self._earlier), self.last_run["run_id"]

        async def stop_when_asked() -> None:
            await stop.wait()
            self._screen.activity = "Stopping. Ctrl-C again leaves at once"
            try:
                with self._server.explained():
                    await self._server.stop(self.id, run_id)
            except ChatError as error:
                self._screen.error(f"The run was not stopped. {error}")

        def on_outage() -> None:
            self._screen.activity = "Waiting for the server"

        stopping = asyncio.create_task(stop_when_asked())
        try:
            async for event in self._server.events(self.id, run_id, on_outage):
                transcript.take(event)
        finally:
            stopping.cancel()
        self.last_run["status"] = transcript.status
        await self._load()
        transcript.finish(self.messages)
        # A file that is presented again may have changed, though the list of artifacts has not.
        again = {PurePosixPath(path).name for path in transcript.presented}
        self.presented = [p for p in self.artifacts if p not in had or PurePosixPath(p).name in again]
        status = self._outcome(transcript.error)
        if status is Status.DONE and not self.agent.takes_messages:
            self._screen.add_to_reply(self.answer_as_markdown)
        return status

    async def _load(self) -> None:
        chat = await self._server.chat(self.id)
        self.title, self._values, self.pauses = chat["title"] or "", chat["values"], pauses_of(chat)
        if chat["status"] == "interrupted" and self.last_run.get("status") == "success" and not self.pauses:
            self.pauses = [BREAKPOINT]

    def _outcome(self, error: Json | None) -> Status:
        status = self.last_run.get("status", "success")
        if status in ("interrupted", "rollback") or (error and error.get("code") == "rolled_back"):
            self._screen.note("Stopped.", "yellow")
            return Status.STOPPED
        if status != "success":
            message, details = (error or {}).get("message", "The run failed."), (error or {}).get("details")
            self._screen.error(f"{message}\n{details}" if details else message)
            return Status.FAILED
        return Status.WAITING if self.pauses else Status.DONE
