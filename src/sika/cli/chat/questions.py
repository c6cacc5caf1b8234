"""What a paused chat asks, and the answers in the form that the server takes."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sika.cli.chat.screen import Screen
from sika.cli.chat.server import Json
from sika.cli.chat.status import ChatError
from sika.cli.chat.text import as_text

_DECISIONS = ["approve", "edit", "reject"]


@dataclass(frozen=True)
class Question:
    id: str
    text: str  # Markdown
    options: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # of a form's fields
    takes_json: bool = False

    def show(self, screen: Screen) -> None:
        screen.markdown(self.text)
        for number, option in enumerate(self.options, 1):
            screen.note(f"  {number}. {option}", "cyan")

    def answer(self, typed: str) -> Any:
        """Reads a number as that option, unless it is an option itself."""
        numbered = {str(number): option for number, option in enumerate(self.options, 1)}
        if self.takes_json:
            try:
                return json.loads(typed)
            except ValueError:
                return typed
        return typed if typed in self.options else numbered.get(typed, typed)


@dataclass(frozen=True)
class Call:
    """A tool call that waits for a decision."""

    name: str
    args: Json
    title: str
    allowed: list[str]
    remark: str = ""

    def show(self, screen: Screen) -> None:
        """Shows every argument in full, since that is what the user allows."""
        screen.heading(self.title, "bold yellow")
        for name, value in self.args.items():
            screen.note(f"  {name}: {as_text(value)}".replace("\n", "\n    "), "none")
        if self.remark:
            screen.note(f"  {self.remark}")

    def decision(self, kind: str, reason: str = "", edits: Json | None = None) -> Json:
        if kind not in self.allowed:
            raise ChatError(f"The choices for {self.name} are: {', '.join(self.allowed)}.")
        if kind == "edit":
            return {"type": kind, "edited_action": {"name": self.name, "args": self.args | (edits or {})}}
        return {"type": kind, "message": reason} if reason else {"type": kind}


@dataclass(frozen=True)
class Approval:
    id: str
    calls: list[Call]


# A graph that stands at a breakpoint has no interrupt to name, and goes on by a run without input.
BREAKPOINT = Question("", "The graph has paused at a breakpoint. Any answer lets it go on.")


def pauses_of(chat: Json) -> list[Question | Approval]:
    return [_pause(found["id"], found["value"]) for task in chat["interrupts"].values() for found in task]


def _pause(id_: str, value: Any) -> Question | Approval:
    match value:
        case {"type": "clarification", "question": str(question)}:
            fields = enumerate(value.get("fields") or (), 1)
            return Question(
                id_,
                f"{question}\n\n{value.get('context') or ''}",
                [str(option) for option in value.get("options") or ()],
                [str(each.get("label") or each.get("name") or number) for number, each in fields],
            )
        case {"action_requests": [{"name": str(name)}], "schedule": dict(schedule)}:
            args = {key: schedule[key] for key in ("prompt", "cron", "timezone")}
            return Approval(id_, [Call(name, args, "Make this schedule?", _DECISIONS, _remark_on(schedule))])
        case {"action_requests": [{"name": str(), "args": dict()}, *_] as requests}:
            allowed = {
                each["action_name"]: each["allowed_decisions"] for each in value.get("review_configs", ())
            }
            calls = [
                Call(r["name"], r["args"], f"Allow {r['name']} to run?", allowed.get(r["name"], _DECISIONS))
                for r in requests
            ]
            return Approval(id_, calls)
    text = value if isinstance(value, str) else f"```json\n{as_text(value, indent=2)}\n```"
    return Question(id_, text, takes_json=True)


def _remark_on(schedule: Json) -> str:
    parts = ["Results go to your chat app." if schedule.get("deliver_to") else "Each result is a new chat."]
    if schedule.get("agent_name"):
        parts.insert(0, f"It runs {schedule['agent_name']}.")
    if schedule.get("next_run_date"):
        first = datetime.fromisoformat(schedule["next_run_date"]).astimezone()
        parts.insert(0, f"First run: {first:%a %Y-%m-%d %H:%M}, your time.")
    return " ".join(parts)
