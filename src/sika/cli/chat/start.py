"""Connects, opens the chat, and runs the form of the command that its input and output call for."""

import asyncio
import io
import os
import signal
import sys
from dataclasses import replace

from sika.cli.chat import files
from sika.cli.chat.agent import Agent
from sika.cli.chat.command import Options
from sika.cli.chat.conversation import Conversation
from sika.cli.chat.listing import columns
from sika.cli.chat.one_shot import ask_once
from sika.cli.chat.screen import Screen
from sika.cli.chat.server import Server
from sika.cli.chat.status import ChatError, Status
from sika.cli.chat.text import encodable


def run(options: Options) -> Status:
    """Runs the command, and returns its exit status."""
    has_keyboard = bool(sys.stdin) and sys.stdin.isatty() and sys.stdout.isatty()
    is_interactive = has_keyboard and not (options.prompt or options.decision or options.lists)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The locale may lack some of the answer's characters.
    screen = Screen(is_interactive=is_interactive)
    try:
        for path in options.files:
            files.readable(path)
        if not (is_interactive or options.lists):
            options = replace(options, prompt=_whole_prompt(options))
        return asyncio.run(_connected(options, screen, is_interactive))
    except ChatError as error:
        screen.error(str(error))
        return error.status
    except KeyboardInterrupt:
        return Status.STOPPED
    except asyncio.CancelledError:
        return Status.TERMINATED
    except BrokenPipeError:
        return Status.CLOSED_PIPE
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except BrokenPipeError:  # Python would try again as it exits, and complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _whole_prompt(options: Options) -> str:
    """Adds standard input to the prompt. A decision leaves it alone, so that it works in a shell's loop."""
    piped = b"" if options.decision or not sys.stdin or sys.stdin.isatty() else sys.stdin.buffer.read()
    if b"\0" in piped:
        raise ChatError("Standard input is not text. Attach it with --file.")
    parts = (encodable(options.prompt), piped.decode("utf-8-sig", errors="replace"))
    prompt = "\n\n".join(part.strip("\n").rstrip() for part in parts if part.strip())
    if not (prompt or options.files or options.chat_id or options.continues):
        raise ChatError("There is nothing to send. Give a prompt as an argument or on standard input.")
    return prompt


async def _connected(options: Options, screen: Screen, is_interactive: bool) -> Status:
    if task := asyncio.current_task():  # So that the terminal gets its cursor and its echo back.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    server = Server(options.url, options.token)
    async with server.http:
        with server.explained():
            models = await server.models()
            if options.lists:
                for listed in await server.chats():
                    print(listed["thread_id"], *columns(listed), sep="\t", flush=True)
                return Status.DONE
            chat = await _opened(server, screen, models, options)
            if not is_interactive:
                return await ask_once(chat, screen, options)

            from sika.cli.chat.interactive import Interactive  # A script has no use for prompt_toolkit.

            return await Interactive(server, screen, chat, models, options).run()


async def _opened(server: Server, screen: Screen, models: list[str], options: Options) -> Conversation:
    chat = Conversation(server, screen, await Agent.find(server, options.agent) if options.agent else Agent())
    chat_id = options.chat_id
    if options.continues:
        if not (latest := await server.chats()):
            raise ChatError("You have no chat to continue.")
        chat_id = latest[0]["thread_id"]
    if chat_id:
        await chat.open(chat_id, keeps_agent=not options.agent)
    if options.model:
        chat.agent = chat.agent.with_model(options.model, models)
    return chat
