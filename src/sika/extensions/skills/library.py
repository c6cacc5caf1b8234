"""The skills in force: the operator's, and the bundled ones that those do not replace."""

import logging
from collections.abc import Collection
from pathlib import Path

from sika.config.watch import FileWatch
from sika.errors import NotFoundError
from sika.extensions.skills.search import Problem, Search, Skill
from sika.workspace.skill_tree import SkillTree

logger = logging.getLogger(__name__)

_BUNDLED = Path(__file__).with_name("bundled")


class Skills:
    """Making one blocks, and so does `reload`."""

    def __init__(self) -> None:
        # Ours are UTF-8. Detecting that would load tens of megabytes into every server.
        self._bundled = Search(_BUNDLED, bytes.decode).skills
        self._watched: list[Path] = []
        self._watch = FileWatch([])
        self.folder = _BUNDLED
        self.tree = SkillTree(_BUNDLED, {})
        self.by_name: dict[str, Skill] = {}
        self.problems: list[Problem] = []
        self.disabled: frozenset[str] = frozenset()

    def get(self, name: str) -> Skill:
        if skill := self.by_name.get(name):
            return skill
        raise NotFoundError("Skill", name)

    def offered(self, wanted: Collection[str] | None) -> dict[str, Skill]:
        return {
            name: skill
            for name, skill in self.by_name.items()
            if name not in self.disabled and (wanted is None or name in wanted)
        }

    def move_to(self, folder: Path) -> None:
        self.folder = folder
        self.forget()

    def forget(self) -> None:
        """Have the next `reload` read everything, whatever the files' stamps say."""
        self._watch = FileWatch(self._watched)

    def reload(self) -> None:
        if not self._watch.may_have_changed():
            return
        found = Search(self.folder)
        if found.looked_at != self._watched:
            self._watched, self._watch = found.looked_at, FileWatch(found.looked_at)
        for problem in found.problems:
            if problem not in self.problems:
                logger.warning("A skill was not loaded. %s: %s", problem.path, problem.error)
        bundled = {
            name: skill
            for name, skill in self._bundled.items()
            if name not in found.skills and self._place_of(skill, self.folder) not in found.looked_at
        }
        skills, real = bundled | found.skills, self.folder.resolve()
        elsewhere = {
            skill.location.parent.parts: folder
            for skill in skills.values()
            if (folder := skill.file.parent.resolve()) != self._place_of(skill, real)
        }
        self.tree = SkillTree(self.folder, elsewhere)
        self.by_name, self.problems = dict(sorted(skills.items())), found.problems

    @staticmethod
    def _place_of(skill: Skill, root: Path) -> Path:
        return root.joinpath(*skill.location.parent.parts)
