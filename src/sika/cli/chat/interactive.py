"""The form for people: a prompt, its commands, and the questions between the runs."""

import shlex
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from sika.cli.chat import files
from sika.cli.chat.agent import LEAD_AGENT, Agent
from sika.cli.chat.command import Options
from sika.cli.chat.conversation import Conversation
from sika.cli.chat.listing import columns
from sika.cli.chat.one_shot import resume_command
from sika.cli.chat.prompts import Prompts
from sika.cli.chat.screen import Screen
from sika.cli.chat.server import Server
from sika.cli.chat.status import ChatError, Status
from sika.cli.chat.transcript import Transcript

_HELP = """\
/attach [FILE]   attach a file to the next message; alone, drop the attachments
/save [DIR]      save the files that the agent presented
/agent [NAME]    choose an agent or a hosted graph; alone, list them
/model [NAME]    choose a model; alone, list them
/chats           list the latest chats
/resume N|ID     go on with one of them
/new             begin a new chat
/quit            leave, as Ctrl-D does
Alt-Enter or Ctrl-J starts a new line, Tab completes, and Ctrl-C stops a run."""
_RECALLED_MESSAGES = 8


class Interactive:
    def __init__(
        self, server: Server, screen: Screen, chat: Conversation, models: list[str], options: Options
    ) -> None:
        self._server = server
        self._screen = screen
        self._chat = chat
        self._models = models
        self._options = options
        self._attached = list(options.files)
        self._listed: list[str] = []
        self._commands: dict[str, Callable[[str], Awaitable[None]]] = {
            "/attach": self._attach,
            "/save": self._save,
            "/agent": self._choose_agent,
            "/model": self._choose_model,
            "/chats": self._list_chats,
            "/resume": self._resume,
            "/new": self._begin,
            "/help": self._help,
        }
        words: dict[str, list[str] | None] = {name: [] for name in (*self._commands, "/quit")}
        self._prompts = Prompts(screen, words | {"/attach": None, "/save": None, "/model": models})

    async def run(self) -> Status:
        self._screen.note(f"Sika at {self._server.url}. /help lists the commands.")
        await self._reporting(self._enter())
        while True:
            try:
                line = await self._prompts.message()
            except KeyboardInterrupt:
                self._screen.note("Ctrl-D or /quit leaves.")
                continue
            except EOFError:
                break
            if line in ("/quit", "/exit"):
                break
            await self._reporting(self._take(line))
        if self._chat.id:
            self._screen.note(f"To go on: {resume_command(self._chat, self._options)}")
        return Status.DONE

    async def _reporting(self, work: Awaitable[None]) -> None:
        try:
            with self._server.explained():
                await work
        except ChatError as error:
            self._screen.error(str(error))

    async def _take(self, line: str) -> None:
        """Acts on a line. A `/name` that is no command goes to the agent, which may have such a skill."""
        name, _, argument = line.partition(" ")
        if name in self._commands:
            await self._commands[name](argument.strip())
        elif line or self._attached:
            before = self._chat.last_run
            try:
                status = await self._chat.send(line, self._attached)
            finally:
                if self._chat.last_run is not before:  # A message that was refused keeps its attachments.
                    self._attached = []
            await self._settle(status)
        elif self._chat.is_running:
            await self._settle(await self._chat.rejoin())
        elif self._chat.pauses:
            await self._settle(Status.WAITING)

    async def _settle(self, status: Status) -> None:
        """Hands over a run's files and asks its questions, until the chat waits for a new message."""
        while True:
            presented, self._chat.presented = self._chat.presented, []
            if presented and self._options.save_to:
                await self._chat.save(presented, self._options.save_to)
            elif presented:
                self._offer(presented)
            if status is not Status.WAITING:
                return
            try:
                answers = {pause.id: await self._prompts.answer(pause) for pause in self._chat.pauses}
            except (KeyboardInterrupt, EOFError):
                self._screen.note("The chat still waits. Enter asks again.", "yellow")
                return
            status = await self._chat.resume(answers)

    async def _enter(self) -> None:
        """Shows the end of the chat, and takes up its run or its question."""
        self._show_choice()
        if not self._chat.id:
            return
        messages = self._chat.messages
        earlier, recent = messages[:-_RECALLED_MESSAGES], messages[-_RECALLED_MESSAGES:]
        left_out = f" (after {len(earlier)} earlier messages)" if earlier else ""
        self._screen.heading(f"{self._chat.title or self._chat.id}{left_out}", "bold")
        transcript = Transcript(self._screen, earlier)
        for message in recent:
            if message.role == "human" and not message.is_hidden:
                self._screen.heading(f"> {message.text}".replace("\n", "\n  "), "cyan")
            transcript.show([message])
        if self._chat.artifacts:
            self._offer(self._chat.artifacts)
        await self._settle(await self._chat.rejoin())

    def _show_choice(self) -> None:
        agent = self._chat.agent
        model = agent.model or next(iter(self._models), "no model")
        self._screen.note(f"{agent.name} · {model}" if agent.graph_id == LEAD_AGENT else agent.name)

    def _offer(self, paths: list[str]) -> None:
        self._screen.note(f"/save gets {', '.join(PurePosixPath(path).name for path in paths)}", "cyan")

    async def _attach(self, argument: str) -> None:
        self._attached = [*self._attached, files.readable(_path(argument))] if argument else []
        names = ", ".join(path.name for path in self._attached)
        self._screen.note(f"Goes with the next message: {names}" if names else "Nothing is attached.")

    async def _save(self, argument: str) -> None:
        if not self._chat.artifacts:
            raise ChatError("The agent has presented no files in this chat.")
        folder = _path(argument) if argument else self._options.save_to or Path()
        await self._chat.save(self._chat.artifacts, folder)

    async def _choose_agent(self, name: str) -> None:
        if not name:
            self._screen.note("\n".join(await self._server.agents()), "none")
            return
        agent = await Agent.find(self._server, name)
        if self._chat.id and agent.graph_id != self._chat.agent.graph_id:
            self._screen.note("Another graph has another state, so this is a new chat.")
            self._chat = Conversation(self._server, self._screen, agent)
        self._chat.agent = agent
        self._show_choice()

    async def _choose_model(self, name: str) -> None:
        self._models[:] = await self._server.models()
        if not name:
            self._screen.note("\n".join(self._models) or "The server has no model for you.", "none")
            return
        self._chat.agent = self._chat.agent.with_model(name, self._models)
        self._show_choice()

    async def _list_chats(self, _: str) -> None:
        chats = await self._server.chats()
        self._listed = [chat["thread_id"] for chat in chats]
        lines = ["{:>2}  {}  {:7}  {}".format(number, *columns(chat)) for number, chat in enumerate(chats, 1)]
        self._screen.note("\n".join(lines) or "You have no chats yet.", "none")

    async def _resume(self, which: str) -> None:
        if not which:
            await self._list_chats("")
            self._screen.note("/resume N opens one.")
            return
        numbered = {str(number): chat_id for number, chat_id in enumerate(self._listed, 1)}
        chat = Conversation(self._server, self._screen, Agent())
        await chat.open(numbered.get(which, which), keeps_agent=True)
        self._chat = chat
        await self._enter()

    async def _begin(self, _: str) -> None:
        self._chat = Conversation(self._server, self._screen, self._chat.agent)
        self._screen.note("This is a new chat.")

    async def _help(self, _: str) -> None:
        self._screen.note(_HELP, "none")


def _path(typed: str) -> Path:
    """Reads a path as it is typed, or as a terminal quotes a file that is dropped on it."""
    with suppress(ValueError):
        if len(words := shlex.split(typed)) == 1:
            typed = words[0]
    with suppress(RuntimeError):  # `~name` is no user
        return Path(typed).expanduser()
    return Path(typed)
