"""Moves a skill from one user's folder to another's. Every function blocks."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from os.path import lexists
from pathlib import Path

from sika.documents import text
from sika.extensions.file import explain_write_errors, write_atomically
from sika.extensions.skills.library import CUSTOM, Skill
from sika.extensions.skills.manifest import MAX_NAME, BadSkillError, digest_of, parse
from sika.extensions.skills.personal import UserFolder
from sika.workspace.paths import SKILLS

_NAME_LINE = re.compile(r"^name:.*$", re.MULTILINE)


@dataclass(frozen=True)
class Move:
    skill: Skill
    target: Path
    name: str
    content: bytes | None = None  # of its SKILL.md, if it is renamed

    @property
    def digest(self) -> str:
        return self.skill.digest if self.content is None else digest_of(self.content)

    def carry_out(self) -> None:
        """A second call does no harm, so a transaction that is run again may make it."""
        with explain_write_errors(self.target):
            self.target.parent.mkdir(parents=True, exist_ok=True)
            if lexists(self.skill.file.parent):
                self.skill.file.parent.rename(self.target)
        if self.content is not None:
            write_atomically(self.target / self.skill.file.name, self.content, new_mode=0o644)


def plan_move(skill: Skill, source: UserFolder, heir: UserFolder) -> Move:
    """Finds a skill its place in the heir's folder. If its name is taken there, it gets a number."""
    name, target = skill.manifest.name, heir.folder / CUSTOM / skill.file.parent.name
    if name not in heir.own and not lexists(target):
        return Move(skill, target, name)
    taken = heir.own.keys() | source.own.keys()
    names = (f"{name.lstrip('.')[: MAX_NAME - 5].rstrip('-')}-{number}" for number in count(2))
    name = next(each for each in names if each not in taken and not lexists(target.with_name(each)))
    return Move(skill, target.with_name(name), name, _renamed(skill, name))


def _renamed(skill: Skill, name: str) -> bytes:
    """Gives a skill's SKILL.md with another name, also in the paths by which it names its own files."""
    line = f"name: {name}"
    content = _NAME_LINE.sub(lambda _: line, text.decode(skill.file.read_bytes()), count=1)
    content = content.replace(f"{skill.location.parent}/", f"{SKILLS}/{CUSTOM}/{name}/")
    with suppress(BadSkillError):
        if parse(content.encode()).name == name:
            return content.encode()
    # The name was written in a rarer form of YAML.
    fields = json.dumps({"name": name, "description": skill.manifest.description}, ensure_ascii=False)
    return f"---\n{fields}\n---\n{skill.manifest.body}\n".encode()
