"""A paused run's questions as chat text, and chat text as their answers."""

import json
from collections.abc import Sequence
from typing import Any

from langgraph.types import Interrupt

from sika.agent.middleware.clarification import is_clarification
from sika.agent.middleware.scheduling import proposal_in
from sika.channels import phrases, proposals
from sika.channels.markdown import literal
from sika.channels.wording import Wording
from sika.storage.records import Json, Thread, ThreadStatus


def is_approval(question: Any) -> bool:
    return isinstance(question, dict) and "action_requests" in question


def waiting_in(thread: Thread | None) -> list[Json]:
    """The interrupts that the next message would answer."""
    return thread.open_interrupts if thread and thread.status is ThreadStatus.INTERRUPTED else []


def asked(interrupts: Sequence[Interrupt], wording: Wording) -> list[str]:
    """Words a run's questions alone. Blocks."""
    return [text for found in interrupts for text in _worded(found.value, wording)]


def worded(
    interrupts: Sequence[Interrupt], thread: Thread, wording: Wording, *, outlasts_queue: bool
) -> list[str]:
    """Words a run's questions, and how to answer them. Blocks.

    With `outlasts_queue`, queued messages are skipped and do not drop them.
    """
    texts = asked(interrupts, wording)
    waiting = {found["id"] for found in (thread.open_interrupts if outlasts_queue else waiting_in(thread))}
    if any(found.id not in waiting for found in interrupts):
        texts.append(wording.say(phrases.QUESTION_DROPPED))
    elif any(is_approval(found.value) for found in interrupts):
        texts.append(wording.say(phrases.HOW_TO_DECIDE))
    return texts


def decisions(interrupts: Sequence[Json], decision: Json | None) -> Json:
    """Gives the same decision, if there is one, for every call that waits."""
    return {
        found["id"]: {"decisions": [decision] * len(found["value"]["action_requests"])}
        for found in interrupts
        if decision and is_approval(found["value"])
    }


def answers(interrupts: Sequence[Json], text: str) -> Json:
    """Makes text the answer to a hosted graph's interrupts. The lead agent reads a plain message itself."""
    questions = [found["value"] for found in interrupts]
    is_own = any(is_approval(question) or is_clarification(question) for question in questions)
    return {} if is_own else {found["id"]: text for found in interrupts}


def _worded(question: Any, wording: Wording) -> list[str]:
    if proposal := proposal_in(question):
        return proposals.worded(proposal, wording)
    if is_approval(question):
        return [
            f"{wording.say(phrases.ALLOW_TOOL, name=call['name'])}\n{_as_code(call['args'])}"
            for call in question["action_requests"]
        ]
    if is_clarification(question):
        fields = [field.get("label") or field.get("name") for field in question.get("fields") or ()]
        choices = "\n".join(f"- {literal(str(each))}" for each in [*(question.get("options") or ()), *fields])
        return [question.get("context") or "", question["question"], choices]
    return [question if isinstance(question, str) else _as_code(question)]


def _as_code(value: Any) -> str:
    # No line of JSON begins with a backtick, so none can close the block.
    return f"```json\n{json.dumps(value, indent=2, ensure_ascii=False, default=str)}\n```"
