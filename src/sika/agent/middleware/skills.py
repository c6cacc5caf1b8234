"""Tells the model which skills there are, and hands it those that the user calls for with `/name`."""

import re
from collections.abc import Collection, Mapping, Sequence

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from sika.agent.context import run_context
from sika.agent.middleware.base import Attachment, ContextSource
from sika.agent.state import ThreadState
from sika.extensions.skills.library import Skill, Skills
from sika.extensions.skills.manifest import MAX_DESCRIPTION

_INSTRUCTIONS = """\
# Skills
When a task fits one, read its file first and follow it. Its paths start in its folder."""
# A word of its own, and not the start of a path.
_INVOCATION = re.compile(r"/(?<!\S/)([\w-]++(?:\.[\w-]++)*+)(?!/)")


class SkillPrompt(ContextSource):
    def __init__(self, skills: Skills) -> None:
        self._skills = skills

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
            if isinstance(message, HumanMessage):
                names = _INVOCATION.findall(
                    message.content if isinstance(message.content, str) else message.text
                )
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
        return self._skills.offered(run_context().options.skills)


def _invoked(name: str, skill: Skill) -> Attachment:
    text = (
        f'<skill name="{name}" folder="{skill.location.parent}">\n{skill.manifest.body}\n</skill>\n'
        f"The user asks you to follow this skill, by writing /{name}."
    )
    return Attachment(text, _reference(skill))


def _reference(skill: Skill) -> str:
    return f"You were following {skill.location}. Read it again if that work goes on."
