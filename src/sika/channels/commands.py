"""What a sender's message asks for: a notice, or a run."""

import re
from dataclasses import dataclass, replace
from uuid import uuid4

from sqlalchemy import Connection

from sika.channels import questions
from sika.channels.markdown import literal
from sika.config.settings import Settings
from sika.storage import channels, runs
from sika.storage.channels import Conversation
from sika.storage.records import Json, Memory, Thread

HELP = """Send me a message or a file. In a group, mention me or reply to me.

- `/new` stops the answer, and starts a new conversation
- `/stop` stops the answer, and drops the messages that wait behind it
- `/status` says what I am doing
- `/models` lists the models, and `/models NAME` chooses one
- `/memory` shows what I remember about you, in a direct chat
- `/approve` and `/reject REASON` answer a request to run a tool
- `/connect CODE` links you to your Sika account
- `/help` shows this"""
_SLACK_HELP = "\n\nType a space before a command, or Slack takes it for one of its own."

# A path such as /etc/hosts is no command.
_COMMAND = re.compile(
    r"/(new|stop|status|models|memory|help|start|connect|approve|reject)(?:\s+(.*))?", re.I | re.S
)
_VERDICTS = {
    "yes": "approve",
    "是": "approve",
    "同意": "approve",
    "no": "reject",
    "否": "reject",
    "拒绝": "reject",
}


def command_in(text: str) -> tuple[str, str]:
    """Splits a command into its name and what follows. Any other text is for the agent, and has no name."""
    found = _COMMAND.fullmatch(text.strip())
    return (found[1].lower(), found[2] or "") if found else ("", "")


def worded_memory(memory: Memory) -> str:
    lines = [f"- {literal(fact.content)}" for fact in memory.facts] or ["I remember nothing about you."]
    return "\n".join(lines if memory.is_enabled else ["Your memory is switched off.", "", *lines])


@dataclass(frozen=True)
class Turn:
    """A run is to start: with the message as its input, unless there are answers to resume with."""

    resume: Json


class Commands:
    """Answers one conversation's commands, inside one transaction. A string is a notice in Markdown."""

    def __init__(
        self,
        db: Connection,
        settings: Settings,
        channel: str,
        conversation: Conversation,
        thread: Thread | None,
    ) -> None:
        self._db = db
        self._help = HELP + _SLACK_HELP * (channel == "slack")
        self._models = [model.name for model in settings.models]
        self._conversation = conversation
        self._thread = thread
        self._interrupts = questions.waiting_in(self._thread)

    def answer(self, text: str, default_model: str | None) -> str | Turn:
        name, argument = command_in(text)
        model = self._conversation.model_name or default_model or next(iter(self._models), "none")
        if any(questions.is_approval(found["value"]) for found in self._interrupts):
            name = name or _VERDICTS.get(text.strip().rstrip(".!。").lower(), "")
        match name:
            case "":
                return Turn(questions.answers(self._interrupts, text))
            case "approve" | "reject":
                decision = {"type": name} | ({"message": argument} if name == "reject" and argument else {})
                resume = questions.decisions(self._interrupts, decision)
                return Turn(resume) if resume else "Nothing waits for your approval."
            case "new":
                channels.save_conversation(self._db, replace(self._conversation, thread_id=str(uuid4())))
                return "This is a new conversation."
            case "stop":
                return "Nothing is running."
            case "status":
                return self._status(model)
            case "models":
                return self._choose(argument) if argument else self._list(model)
        return self._help

    def _status(self, model: str) -> str:
        if count := len(runs.active(self._db, self._thread.thread_id)) if self._thread else 0:
            doing = f"Working, with {count - 1} more in the queue." if count > 1 else "Working."
        else:
            doing = "Waiting for your answer." if self._interrupts else "Idle."
        thread = f"\nThread: `{self._thread.thread_id}`" if self._thread else ""
        return f"{doing}\nModel: {literal(model)}{thread}"

    def _list(self, chosen: str) -> str:
        lines = [f"- {literal(name)}{' (in use)' * (name == chosen)}" for name in self._models]
        return "\n".join(lines) or "No model is set up. Ask an admin."

    def _choose(self, name: str) -> str:
        if name not in self._models:
            return f"There is no model {literal(name)}. `/models` lists them."
        channels.save_conversation(self._db, replace(self._conversation, model_name=name))
        return f"From now on I use {literal(name)}."
