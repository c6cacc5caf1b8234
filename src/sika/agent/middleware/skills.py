"""Tells the model which skills there are, and hands it those that the user calls for with `/name`."""

import re
from collections.abc import Mapping, Sequence

from langchain_core.messages import AnyMessage, HumanMessage

from sika.agent.messages import joined, with_content, with_instructions
from sika.agent.middleware.chain import Middleware, ModelHandler, ModelResult, Request
from sika.agent.scope import run_options
from sika.extensions.skills.library import Skills
from sika.extensions.skills.manifest import MAX_DESCRIPTION
from sika.extensions.skills.search import Skill

_INSTRUCTIONS = """\
# Skills
A skill is a method for one kind of task, set up for you by this server's operator. When a task fits one, \
read its file first and follow it. Paths in a skill start from its own folder, which is read-only."""
# A word of its own, and not the start of a path.
_INVOCATION = re.compile(r"/(?<!\S/)([\w-]++(?:\.[\w-]++)*+)(?!/)")


class SkillPrompt(Middleware):
    def __init__(self, skills: Skills) -> None:
        self._skills = skills

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        if skills := self._skills.offered(run_options().get("skills")):
            if any(getattr(tool, "name", None) in ("read_file", "bash") for tool in request.tools):
                request = with_instructions(request, _listing(skills))
            if changed := _with_invoked(request.messages, skills):
                request = request.override(
                    messages=[changed.get(i, m) for i, m in enumerate(request.messages)]
                )
        return await handler(request)


def _listing(skills: Mapping[str, Skill]) -> str:
    lines = (
        f"- {name} ({skill.location}): {skill.manifest.description[:MAX_DESCRIPTION]}"
        for name, skill in skills.items()
    )
    return "\n".join([_INSTRUCTIONS, *lines])


def _with_invoked(messages: Sequence[AnyMessage], skills: Mapping[str, Skill]) -> dict[int, AnyMessage]:
    """A skill goes with the last message that called for it, so it holds through the follow-up questions."""
    invoked = {
        name: index
        for index, message in enumerate(messages)
        if isinstance(message, HumanMessage)
        for name in _INVOCATION.findall(message.content if isinstance(message.content, str) else message.text)
        if name in skills
    }
    changed: dict[int, AnyMessage] = {}
    for name, index in invoked.items():
        skill, message = skills[name], changed.get(index, messages[index])
        text = (
            f'<skill name="{name}" folder="{skill.location.parent}">\n{skill.manifest.body}\n</skill>\n'
            f"The user asks you to follow this skill, by writing /{name}."
        )
        changed[index] = with_content(message, joined(text, message.content))
    return changed
