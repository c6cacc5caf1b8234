"""Finds the skills in a folder. It blocks.

The skills in force: the operator's, and the bundled ones that those do not replace.
"""

import logging
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sika.config.watch import FileWatch
from sika.errors import NotFoundError
from sika.extensions.skills.manifest import MAX_BYTES, BadSkillError, Decoder, Manifest, is_manifest, parse
from sika.workspace import text
from sika.workspace.paths import SKILLS, VirtualPath
from sika.workspace.skill_tree import SkillTree

CUSTOM = "custom"
PUBLIC = "public"

_MAX_DEPTH = 8
_MAX_FOLDERS = 5000


@dataclass(frozen=True)
class Skill:
    manifest: Manifest
    location: VirtualPath  # of its SKILL.md
    file: Path

    @property
    def category(self) -> str:
        return self.location.parts[0]


@dataclass(frozen=True)
class Problem:
    path: str
    error: str


class Search:
    def __init__(self, root: Path, decode: Decoder = text.decode) -> None:
        self._decode = decode
        self.skills: dict[str, Skill] = {}
        self.problems: list[Problem] = []
        # A change to any of these may change what is found.
        self.looked_at: list[Path] = []
        self._entered: set[Path] = set()
        self._enter(root, VirtualPath(SKILLS, ()))

    def _enter(self, folder: Path, place: VirtualPath) -> None:
        self.looked_at.append(folder)
        try:
            if not folder.is_dir() or (real := folder.resolve()) in self._entered:
                return
            self._entered.add(real)
            with os.scandir(folder) as listing:
                entries = sorted((e for e in listing if not e.name.startswith(".")), key=lambda e: e.name)
            manifest = next((entry.name for entry in entries if is_manifest(entry.name)), None)
            inner = [entry.name for entry in entries if entry.is_symlink() or entry.is_dir()]
        except OSError as error:
            self._report(place, f"cannot be read: {error.strerror}")
            return
        if manifest:
            self._read(folder / manifest, place / manifest)
        if (manifest and len(place.parts) > 1) or len(place.parts) == _MAX_DEPTH:
            return
        for name in inner:
            if len(self._entered) >= _MAX_FOLDERS:
                self._report(place, f"not searched to its end, since there are over {_MAX_FOLDERS} folders")
                return
            if name.isprintable() and name not in ("node_modules", "__MACOSX"):
                self._enter(folder / name, place / name)

    def _read(self, file: Path, location: VirtualPath) -> None:
        self.looked_at.append(file)
        try:
            if len(location.parts) < 3 or location.parts[0] not in (PUBLIC, CUSTOM):
                raise BadSkillError(f"a skill needs a folder of its own, inside {PUBLIC}/ or {CUSTOM}/")
            if file.is_symlink() or not file.is_file():
                raise BadSkillError("this has to be a plain file; link the skill's folder instead")
            with file.open("rb") as content:
                manifest = parse(content.read(MAX_BYTES + 1), self._decode)
            if first := self.skills.get(manifest.name):
                raise BadSkillError(f"name: '{manifest.name}' is taken by {first.location}")
        except OSError as error:
            self._report(location, f"cannot be read: {error.strerror}")
        except BadSkillError as error:
            self._report(location, str(error))
        else:
            self.skills[manifest.name] = Skill(manifest, location, file)

    def _report(self, place: VirtualPath, error: str) -> None:
        self.problems.append(Problem(str(place), error))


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
