"""Finds the skills in force: the operator's, and the bundled ones that those do not replace."""

import logging
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sika.config.live import FileWatch
from sika.documents import text
from sika.errors import NotFoundError
from sika.extensions.skills.manifest import (
    MAX_BYTES,
    BadSkillError,
    Decoder,
    Manifest,
    digest_of,
    is_manifest,
    parse,
)
from sika.extensions.skills.requirements import Requirement, of_scripts
from sika.sandbox.inventory import Inventory
from sika.workspace.files import Parts, SkillTree
from sika.workspace.paths import SKILLS, VirtualPath

logger = logging.getLogger(__name__)

CUSTOM = "custom"
PUBLIC = "public"

_BUNDLED = Path(__file__).with_name("bundled")
_MAX_DEPTH = 8
_MAX_FOLDERS = 5000
# Any other bundled skill gives way, so that a new one never blocks a name that a program installs.
_RESERVED_NAMES = ("data-analysis", "frontend-design", "research-report")


@dataclass(frozen=True)
class Skill:
    """A loaded skill. Its `category` is the top folder that it lies in: PUBLIC or CUSTOM."""

    manifest: Manifest
    location: VirtualPath  # of its SKILL.md
    file: Path
    requirements: frozenset[Requirement]
    digest: str

    @property
    def category(self) -> str:
        return self.location.parts[0]


@dataclass(frozen=True)
class Problem:
    path: str
    error: str
    has_fallback: bool = False  # whether a bundled skill does its job


class Skills:
    """The loaded skills, and the `problems` of those that failed. Making one blocks, as does `reload`."""

    def __init__(self) -> None:
        # Ours are UTF-8. Detecting that would load tens of megabytes into every server.
        self._bundled = SkillScan(_BUNDLED, decode=bytes.decode).skills
        self._watched: list[Path] = []
        self._watch = FileWatch([])
        self.folder = _BUNDLED
        self.tree = SkillTree(_BUNDLED, {})
        self.by_name: dict[str, Skill] = {}
        self.own: dict[str, Skill] = {}  # the operator's, also those that are set aside
        self.problems: list[Problem] = []
        self.disabled: frozenset[str] = frozenset()
        self._inventory = Inventory()

    def get(self, name: str) -> Skill:
        if skill := self.by_name.get(name):
            return skill
        raise NotFoundError("Skill", name)

    def holder_of(self, name: str) -> Skill | None:
        """Return the skill that keeps a new one from having this name."""
        return (self.by_name if name in _RESERVED_NAMES else self.own).get(name)

    def offered(self, names: Collection[str] | None) -> dict[str, Skill]:
        """Return the enabled skills, limited to `names` if they are given."""
        return {
            name: skill
            for name, skill in self.by_name.items()
            if name not in self.disabled and (names is None or name in names)
        }

    def missing(self, skill: Skill) -> list[Requirement]:
        """Return what a skill needs and the sandbox lacks."""
        return sorted(need for need in skill.requirements if not need.is_met(self._inventory))

    def set_inventory(self, inventory: Inventory) -> None:
        if inventory != self._inventory:
            self._inventory = inventory
            self.invalidate()

    def set_folder(self, folder: Path) -> None:
        self.folder = folder
        self.invalidate()

    def invalidate(self) -> None:
        """Make the next `reload` read everything, whatever the files' timestamps say."""
        self._watch = FileWatch(self._watched)

    def reload(self) -> None:
        if not self._watch.may_have_changed():
            return
        scan = SkillScan(self.folder)
        if scan.visited != self._watched:
            self._watched, self._watch = scan.visited, FileWatch(scan.visited)
        self.own = dict(sorted(scan.skills.items()))
        outranked = self._set_aside_unusable_replacements(scan)
        for problem in scan.problems:
            if problem not in self.problems:
                logger.warning("A skill was not loaded. %s: %s", problem.path, problem.error)
        bundled = {
            name: skill
            for name, skill in self._bundled.items()
            if name in outranked
            or (name not in scan.skills and _folder_under(self.folder, skill) not in scan.visited)
        }
        skills, real = bundled | scan.skills, self.folder.resolve()
        mounts = {
            skill.location.parent.parts: folder
            for skill in skills.values()
            if (folder := skill.file.parent.resolve()) != _folder_under(real, skill)
        }
        self.tree = SkillTree(self.folder, mounts, frozenset(skill.location for skill in skills.values()))
        self.by_name, self.problems = dict(sorted(skills.items())), scan.problems

    def _set_aside_unusable_replacements(self, scan: "SkillScan") -> set[str]:
        """Take out, and name, the skills that cannot work here but would replace a bundled one that can."""
        names = {
            name
            for name, bundled in self._bundled.items()
            if name in scan.skills and self.missing(scan.skills[name]) and not self.missing(bundled)
        }
        for name in sorted(names):
            skill = scan.skills.pop(name)
            lacking = ", ".join(map(str, self.missing(skill)))
            error = f"it needs {lacking}, which the sandbox lacks, so the bundled '{name}' is used"
            scan.problems.append(Problem(str(skill.location), error, has_fallback=True))
        return names


class SkillScan:
    """Searches a folder, or its subfolder `start`, for skills as it is made, which blocks."""

    def __init__(
        self, root: Path, start: Parts = (), *, decode: Decoder = text.decode, reads_scripts: bool = True
    ) -> None:
        self._decode = decode
        self._reads_scripts = reads_scripts
        self.skills: dict[str, Skill] = {}
        self.problems: list[Problem] = []
        self.visited: list[Path] = []  # a change to any of these may change what is found
        self._seen_folders: set[Path] = set()
        self._scan_folder(root.joinpath(*start), VirtualPath(SKILLS, start))

    def _scan_folder(self, folder: Path, location: VirtualPath) -> None:
        self.visited.append(folder)
        try:
            if not folder.is_dir() or (real := folder.resolve()) in self._seen_folders:
                return
            self._seen_folders.add(real)
            with os.scandir(folder) as listing:
                entries = sorted((e for e in listing if not e.name.startswith(".")), key=lambda e: e.name)
            manifest = next((entry.name for entry in entries if is_manifest(entry.name)), None)
            inner = [entry.name for entry in entries if entry.is_symlink() or entry.is_dir()]
        except OSError as error:
            self._report(location, f"cannot be read: {error.strerror}")
            return
        if manifest:
            self._load_skill(folder / manifest, location / manifest)
        if (manifest and len(location.parts) > 1) or len(location.parts) == _MAX_DEPTH:
            return
        for name in inner:
            if len(self._seen_folders) >= _MAX_FOLDERS:
                self._report(
                    location, f"not searched to its end, since there are over {_MAX_FOLDERS} folders"
                )
                return
            if name.isprintable() and name not in ("node_modules", "__MACOSX"):
                self._scan_folder(folder / name, location / name)

    def _load_skill(self, file: Path, location: VirtualPath) -> None:
        self.visited.append(file)
        try:
            if len(location.parts) < 3 or location.parts[0] not in (PUBLIC, CUSTOM):
                raise BadSkillError(f"a skill needs a folder of its own, inside {PUBLIC}/ or {CUSTOM}/")
            if file.is_symlink() or not file.is_file():
                raise BadSkillError("this has to be a plain file; link the skill's folder instead")
            with file.open("rb") as opened:
                manifest = parse(content := opened.read(MAX_BYTES + 1), self._decode)
            if first := self.skills.get(manifest.name):
                raise BadSkillError(f"name: '{manifest.name}' is taken by {first.location}")
        except OSError as error:
            self._report(location, f"cannot be read: {error.strerror}")
        except BadSkillError as error:
            self._report(location, str(error))
        else:
            needs = manifest.requirements | (of_scripts(file.parent) if self._reads_scripts else frozenset())
            self.skills[manifest.name] = Skill(manifest, location, file, needs, digest_of(content))

    def _report(self, location: VirtualPath, error: str) -> None:
        self.problems.append(Problem(str(location), error))


def _folder_under(root: Path, skill: Skill) -> Path:
    return root.joinpath(*skill.location.parent.parts)
