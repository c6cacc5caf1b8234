"""The form for scripts: one message or decision in, the answer out, and an exit status."""

import shlex
from pathlib import PurePosixPath

from sika.cli.chat.command import DEFAULT_URL, Options
from sika.cli.chat.conversation import Conversation
from sika.cli.chat.questions import Approval, Question
from sika.cli.chat.screen import Screen
from sika.cli.chat.server import Json
from sika.cli.chat.status import ChatError, Status
from sika.cli.chat.text import printable


async def ask_once(chat: Conversation, screen: Screen, options: Options) -> Status:
    """Sends the prompt or the decision. With neither, it gives the outcome of the chat's last run."""
    sends = options.decision or options.prompt or options.files
    has_streamed = screen.streams and (sends or chat.is_running)
    try:
        if options.decision:
            status = await chat.resume(_decisions(chat, options))
        elif sends:
            status = await chat.send(options.prompt, options.files)
        else:
            status = await chat.rejoin()
    finally:
        if chat.is_running:
            screen.note(f"To rejoin the run: {resume_command(chat, options)}")
    presented = chat.presented if sends else chat.artifacts
    saving = await chat.save(presented, options.save_to) if options.save_to and presented else Status.DONE
    if not has_streamed:
        _print_answer(chat, screen, status)
    if presented and not options.save_to:
        names = ", ".join(PurePosixPath(path).name for path in presented)
        screen.note(f"To save {names}: {resume_command(chat, options)} --save . </dev/null")
    if status is Status.WAITING:
        _show_pauses(chat, screen, resume_command(chat, options))
    elif chat.id and not options.chat_id:
        screen.note(f"Chat: {chat.id}")
    return status or saving


def resume_command(chat: Conversation, options: Options) -> str:
    url = [] if options.url == DEFAULT_URL else ["--url", options.url]
    return shlex.join(["sika", "chat", *url, "-r", chat.id])


def _print_answer(chat: Conversation, screen: Screen, status: Status) -> None:
    """Prints the stored answer. A pipe gets no tokens, since none could be withdrawn from it."""
    if status is not Status.DONE:
        screen.markdown(chat.answer_as_markdown)
    elif screen.streams:
        screen.add_to_reply(chat.answer_as_markdown)
        screen.end_reply()
    elif answer := chat.answer:
        print(printable(answer).removesuffix("\n"), flush=True)


def _decisions(chat: Conversation, options: Options) -> Json:
    approvals = [pause for pause in chat.pauses if isinstance(pause, Approval)]
    count, kind = sum(len(approval.calls) for approval in approvals), str(options.decision)
    if not count:
        raise ChatError("Nothing in this chat waits for approval.")
    if kind == "edit" and count > 1:
        raise ChatError(f"{count} calls wait, and --edit is for one. Open the chat to decide on each.")
    if options.files or (options.prompt and kind != "reject"):
        raise ChatError(f"--{kind} takes no message.")
    return {
        each.id: {"decisions": [call.decision(kind, options.prompt, options.edits) for call in each.calls]}
        for each in approvals
    }


def _show_pauses(chat: Conversation, screen: Screen, command: str) -> None:
    for pause in chat.pauses:
        if isinstance(pause, Question):
            pause.show(screen)
            for label in pause.labels:
                screen.note(f"  {label}:", "cyan")
        else:
            for call in pause.calls:
                call.show(screen)
    if any(isinstance(pause, Question) for pause in chat.pauses):
        screen.heading(f"To answer: {command} ANSWER", "dim")
    if any(isinstance(pause, Approval) for pause in chat.pauses):
        screen.heading(f"To decide: {command} --approve (or --reject, or --edit JSON)", "dim")
