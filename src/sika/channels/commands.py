"""What a sender's message asks for: a notice, or a run."""

import re
from dataclasses import dataclass, replace
from uuid import uuid4

from sqlalchemy import Connection

from sika.auth.permissions import Permissions
from sika.channels import phrases, questions
from sika.channels.markdown import literal
from sika.channels.wording import Wording
from sika.config.settings import Settings
from sika.storage import channels, runs
from sika.storage.channels import Conversation
from sika.storage.records import Json, Memory, Thread

# A path such as /etc/hosts is no command.
_COMMAND = re.compile(
    r"/(new|stop|status|models?|memory|help|start|connect|approve|reject)(?:\s+(.*))?", re.I | re.S
)
_SENTENCE_ENDS = ".!。\N{FULLWIDTH EXCLAMATION MARK}"
_VERDICTS = {
    "yes": "approve",
    "是": "approve",
    "同意": "approve",
    "允许": "approve",
    "no": "reject",
    "否": "reject",
    "拒绝": "reject",
}


def command_in(text: str) -> tuple[str, str]:
    """Splits a command into its name and what follows. Any other text is for the agent, and has no name."""
    found = _COMMAND.fullmatch(text.strip())
    return (found[1].lower(), found[2] or "") if found else ("", "")


def decision_in(text: str) -> Json | None:
    """Reads `yes`, `no`, `/approve` or `/reject` with a reason as the answer to an approval."""
    name, argument = command_in(text)
    name = name or _VERDICTS.get(text.strip().rstrip(_SENTENCE_ENDS).lower(), "")
    if argument:  # What follows `/approve` may be a condition, which nothing would check.
        return {"type": name, "message": argument} if name == "reject" else None
    return {"type": name} if name in ("approve", "reject") else None


def worded_memory(memory: Memory, wording: Wording) -> str:
    lines = [f"- {literal(fact.content)}" for fact in memory.facts] or [wording.say(phrases.MEMORY_EMPTY)]
    return "\n".join(lines if memory.is_enabled else [wording.say(phrases.MEMORY_OFF), "", *lines])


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
        permissions: Permissions,
        channel: str,
        conversation: Conversation,
        thread: Thread | None,
        wording: Wording,
    ) -> None:
        self._db = db
        self._say = wording.say
        self._help = [phrases.HELP, phrases.SLACK_HELP] if channel == "slack" else [phrases.HELP]
        self._configured = [model.name for model in settings.models]
        self._models = [name for name in self._configured if permissions.allows("models", name)]
        self._no_models = phrases.NO_MODEL_ALLOWED if self._configured else phrases.NO_MODELS
        self._conversation = conversation
        self._thread = thread
        self._interrupts = questions.waiting_in(self._thread)

    def answer(self, text: str, default_model: str | None) -> str | Turn:
        name, argument = command_in(text)
        model = self._conversation.model_name or default_model or next(iter(self._models), "")
        if resume := questions.decisions(self._interrupts, decision_in(text)):
            return Turn(resume)
        match name:
            case "":
                return Turn(questions.answers(self._interrupts, text))
            case "approve" if argument and questions.decisions(self._interrupts, {"type": name}):
                return self._say(phrases.APPROVE_ALONE)
            case "approve" | "reject":
                return self._say(phrases.NOTHING_TO_APPROVE)
            case "new":
                channels.save_conversation(self._db, replace(self._conversation, thread_id=str(uuid4())))
                return self._say(phrases.NEW_CONVERSATION)
            case "stop":
                return self._say(phrases.NOTHING_RUNS)
            case "status":
                return self._status(model)
            case "models" | "model":
                return self._choose(argument) if argument else self._list(model)
        return "\n\n".join(map(self._say, self._help))

    def _status(self, model: str) -> str:
        count = len(runs.active(self._db, self._thread.thread_id)) if self._thread else 0
        if count:
            doing = phrases.WORKING_WITH_QUEUE if count > 1 else phrases.WORKING
        else:
            doing = phrases.WAITING if self._interrupts else phrases.IDLE
        lines = [
            self._say(doing, count=count - 1),
            self._say(phrases.MODEL, name=model) if model else self._say(self._no_models),
        ]
        if self._thread:
            lines.append(f"{self._say(phrases.THREAD)} `{self._thread.thread_id}`")
        return "\n".join(lines)

    def _list(self, chosen: str) -> str:
        names = [
            self._say(phrases.MODEL_IN_USE, name=name) if name == chosen else literal(name)
            for name in self._models
        ]
        return "\n".join(f"- {name}" for name in names) or self._say(self._no_models)

    def _choose(self, name: str) -> str:
        if name not in self._configured:
            return self._say(phrases.NO_SUCH_MODEL, name=name)
        if name not in self._models:
            return self._say(phrases.CAUSES["model_not_allowed"], model=name)
        channels.save_conversation(self._db, replace(self._conversation, model_name=name))
        return self._say(phrases.MODEL_CHOSEN, name=name)
