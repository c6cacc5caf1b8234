"""Gives a run its actor's skills, lists them for the model, and hands it those called for with `/name`."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage

from sika.agent.context import RUN_SKILLS, knowledge, run_context
from sika.agent.messages import text_of
from sika.agent.middleware.base import (
    Attachment,
    ContextSource,
    ModelHandler,
    ModelResult,
    Request,
    ToolHandler,
    ToolResult,
)
from sika.agent.state import ThreadState
from sika.extensions.service import Extensions
from sika.extensions.skills.library import Skill
from sika.extensions.skills.manifest import MAX_DESCRIPTION

_INSTRUCTIONS = """\
# Skills
When a task fits one, read its file first and follow it. Its paths start in its folder."""
# A word of its own, and not the start of a path.
_INVOCATION = re.compile(r"/(?<!\S/)([\w-]++(?:\.[\w-]++)*+)(?!/)")


class SkillPrompt(ContextSource):
    """Reads the actor's skills before each call, so that a share that is taken away ends at once."""

    def __init__(self, extensions: Extensions) -> None:
        self._skills = extensions.skills
        self._user_skills = extensions.user_skills

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        async with self._loaded():
            return await handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        async with self._loaded():
            return await handler(request)

    def instructions(self, tools: Collection[str]) -> str | None:
        skills = self._offered() if {"read_file", "bash", "python"}.intersection(tools) else {}
        lines = [
            f"- {name} ({skill.location}): {skill.manifest.description[:MAX_DESCRIPTION]}"
            for name, skill in skills.items()
        ]
        return "\n".join([_INSTRUCTIONS, *lines]) if lines else None

    def attachments(self, transcript: Sequence[AnyMessage]) -> Mapping[int, Sequence[Attachment]]:
        """Attaches a skill to the first message that called for it, from where on it holds."""
        waiting, attached = dict(self._offered()), {}
        for index, message in enumerate(transcript if waiting else ()):
            if message.type == "human" and "/" in (text := text_of(message)):
                names = _INVOCATION.findall(text)
                if invoked := [_invoked(name, waiting.pop(name)) for name in names if name in waiting]:
                    attached[index] = invoked
        return attached

    async def recap(self, state: ThreadState, summarized: Sequence[AnyMessage]) -> str | None:
        """Names the skills that the model had read by itself."""
        calls = [
            call for message in summarized if isinstance(message, AIMessage) for call in message.tool_calls
        ]
        paths = {str(call["args"].get("path")) for call in calls if call["name"] == "read_file"}
        read = [_reference(skill) for skill in self._offered().values() if str(skill.location) in paths]
        return "\n".join(read) or None

    def _offered(self) -> Mapping[str, Skill]:
        names, of_run = run_context().options.skills, RUN_SKILLS.get(None)
        enabled = of_run.enabled if of_run else self._skills.offered(None)
        return {name: skill for name, skill in enabled.items() if names is None or name in names}

    @asynccontextmanager
    async def _loaded(self) -> AsyncIterator[None]:
        found = None
        if (switches := knowledge().skill_switches) is not None:
            found = await asyncio.to_thread(self._user_skills.for_run, run_context().actor_id, switches)
        token = RUN_SKILLS.set(found)
        try:
            yield
        finally:
            RUN_SKILLS.reset(token)


def _invoked(name: str, skill: Skill) -> Attachment:
    text = (
        f'<skill name="{name}" folder="{skill.location.parent}">\n{skill.manifest.body}\n</skill>\n'
        f"The user asks you to follow this skill, by writing /{name}."
    )
    return Attachment(text, _reference(skill))


def _reference(skill: Skill) -> str:
    return f"You were following {skill.location}. Read it again if that work goes on."
