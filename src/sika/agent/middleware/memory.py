"""Tells the model what is remembered about the user, and lets it change that."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from sqlalchemy import Connection

from sika.agent.context import RunContext, knowledge, run_context
from sika.agent.middleware.base import Notice, Offering
from sika.agent.state import ThreadState
from sika.agent.tools.definitions import as_tool
from sika.config.settings import MemorySettings
from sika.errors import InvalidInputError
from sika.models import tokens
from sika.storage import memory, runs
from sika.storage.database import Database
from sika.storage.records import MAX_FACT_CHARS, Fact, Json

_INSTRUCTIONS, _MORE = "instructions", "more"
_UNSURE = 0  # in place of a checksum, so that the fact is told again


class Remember(Offering):
    """Memory comes as a notice with the first message, and later only its changes, so the prefix holds."""

    def __init__(self, database: Database, settings: MemorySettings) -> None:
        self._database = database
        self._settings = settings
        super().__init__(as_tool(self.remember))

    def is_offered(self) -> bool:
        """A change must be seen, so a sub-agent and a run that nobody attends can make none."""
        context = run_context()
        is_seen = not context.namespace and context.run is not None and not context.run.is_unattended
        return is_seen and knowledge().memory is not None

    async def remember(
        self, runtime: ToolRuntime[Any, Any], fact: str = "", replaces: str = ""
    ) -> ToolMessage:
        """Save a lasting fact that the user gave about themselves. `replaces` is the id of one to correct, \
or with no `fact` to forget."""
        fact, replaces, known = " ".join(fact.split()), replaces.strip(" []"), knowledge().memory
        if len(fact) > MAX_FACT_CHARS:
            raise InvalidInputError("fact", f"at most {MAX_FACT_CHARS} characters")
        if not (fact or replaces):
            listed = "\n".join(map(_line, known.facts if known else ())) or "Nothing is remembered."
            return ToolMessage(listed, tool_call_id=runtime.tool_call_id, name="remember")
        before, after = await self._database.write(self._change, run_context(), fact, replaces)
        change = {"before": _shown(before), "after": _shown(after)}
        said = f"Remembered as [{after.fact_id}]." if after else "Forgotten."
        return ToolMessage(
            said, tool_call_id=runtime.tool_call_id, name="remember", artifact={"memory": change}
        )

    def _change(
        self, db: Connection, run: RunContext, content: str, replaces: str
    ) -> tuple[Fact | None, Fact | None]:
        runs.require_current(db, run.fence)
        if not content:
            return memory.delete(db, run.actor_id, replaces), None
        if replaces:
            return memory.change(db, run.actor_id, replaces, content=content, source=run.thread_id)
        memory.add(db, run.actor_id, fact := Fact(content, run.thread_id), self._settings.max_facts)
        return None, fact

    async def notice(self, state: ThreadState, newest: AnyMessage) -> Notice | None:
        if not isinstance(newest, HumanMessage):
            return None
        lines, told = self._lines(), state.get("remembered", {})
        # The model knows of its own changes, so it has to hear if the user has undone one.
        told = told | dict.fromkeys(_changed_in_last_turn(state["messages"]), _UNSURE)
        marks = {key: zlib.crc32(line.encode()) for key, line in lines.items()}
        news = [line for key, line in lines.items() if told.get(key) != marks[key]]
        known = knowledge().memory
        kept = {fact.fact_id for fact in known.facts} if known else set()
        for key in told:
            if key in kept:
                marks.setdefault(key, _UNSURE)  # It is over the budget, but may yet be forgotten.
            elif key not in lines and key != _MORE:
                news.append(f"- [{key}] no longer holds.")
        return Notice(_block(news), {"remembered": marks}) if news else None

    async def recap(self, state: ThreadState, summarized: Sequence[AnyMessage]) -> str | None:
        return _block([*lines.values()]) if (lines := self._lines()) else None

    def _lines(self) -> Mapping[str, str]:
        """Words the personal instructions, and the latest facts that fit the budget, each by its id."""
        if not ((known := knowledge().memory) and self._settings.injection_enabled):
            return {}
        lines = (
            {_INSTRUCTIONS: f"The user's standing [{_INSTRUCTIONS}]: {known.instructions}"}
            if known.instructions
            else {}
        )
        room, left_out = self._settings.max_injection_tokens, False
        for fact in known.facts:
            if (size := tokens.by_characters(line := _line(fact))) <= room:
                lines[fact.fact_id], room = line, room - size
            else:
                left_out = True
        return lines | (
            {_MORE: "There are more: `remember` with no arguments lists all."} if left_out else {}
        )


def _changed_in_last_turn(messages: Sequence[AnyMessage]) -> Iterator[str]:
    """Yields the ids of the facts that the model saved or corrected before the user's latest message."""
    earlier = dropwhile(lambda message: not isinstance(message, AIMessage | ToolMessage), reversed(messages))
    for message in takewhile(lambda message: not isinstance(message, HumanMessage), earlier):
        match message:
            case ToolMessage(artifact={"memory": {"after": {"id": str(fact_id)}}}):
                yield fact_id


def _line(fact: Fact) -> str:
    return f"- [{fact.fact_id}] {fact.content}"


def _block(lines: Sequence[str]) -> str:
    return "\n".join(["<memory>", "What you remember about the user:", *lines, "</memory>"])


def _shown(fact: Fact | None) -> Json | None:
    """All that it takes to put a fact back."""
    if fact is None:
        return None
    return {"id": fact.fact_id} | {
        name: getattr(fact, name) for name in ("content", "source", "category", "confidence")
    }
