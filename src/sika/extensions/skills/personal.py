"""Users' own skills, and which of those and of the shared ones a user's runs get beside the server's."""

import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal
from uuid import NAMESPACE_OID, uuid5

from sika.config.live import FileWatch
from sika.extensions.skills.library import CUSTOM, Problem, Skill, Skills, SkillScan
from sika.storage.skills import Switch
from sika.workspace.files import Parts, SkillTree

# A shared skill is `changed` since its recipient switched it on, or its `name_taken` by another skill.
Status = Literal["on", "off", "changed", "name_taken"]

_CACHED_FOLDERS = 512


@dataclass(frozen=True)
class UserSkill:
    """A user's skill as one user has it, who is its owner or a recipient."""

    skill: Skill
    owner_id: str
    status: Status
    replaces_servers: bool = False

    @property
    def name(self) -> str:
        return self.skill.manifest.name

    @property
    def skill_id(self) -> str:
        return str(uuid5(NAMESPACE_OID, f"{self.owner_id}/{self.name}"))


@dataclass(frozen=True)
class RunSkills:
    """The skills that are on for a run, by name, and the files that it sees under /mnt/skills."""

    enabled: dict[str, Skill]
    tree: SkillTree


class UserFolder:
    """The skills in one user's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.own: dict[str, Skill] = {}
        self.problems: list[Problem] = []
        self._watched: list[Path] = []
        self._watch = FileWatch([])
        self._lock = threading.Lock()

    def holder_of(self, name: str) -> Skill | None:
        return self.own.get(name)

    def reload(self) -> None:
        """Reads the folder again if it may have changed. Blocks."""
        with self._lock:
            if not self._watch.may_have_changed():
                return
            # Parsing scripts holds the GIL, so one user's large ones would stall everybody.
            scan = SkillScan(self.folder, (CUSTOM,), reads_scripts=False)
            if scan.visited != self._watched:
                self._watched, self._watch = scan.visited, FileWatch(scan.visited)
            self.own, self.problems = dict(sorted(scan.skills.items())), scan.problems


class UserSkills:
    """Finds users' skills in the home. Every method but `path_of` blocks."""

    def __init__(self, home: Path, server: Skills) -> None:
        self._home = home
        self._server = server
        self._folder_at = lru_cache(_CACHED_FOLDERS)(UserFolder)

    def path_of(self, user_id: str) -> Path:
        return self._home / "users" / user_id / "skills"

    def folder_of(self, user_id: str) -> UserFolder:
        (folder := self._folder_at(self.path_of(user_id))).reload()
        return folder

    def of(
        self, user_id: str, shared: Collection[tuple[str, str]], switches: Sequence[Switch]
    ) -> list[UserSkill]:
        """Lists a user's own skills, then those in `shared`, which are each an owner's id and a name."""
        by_key = {(switch.owner_id, switch.name): switch for switch in switches}
        servers, own = self._server.offered(None).values(), []
        for name, skill in self.folder_of(user_id).own.items():
            is_on = (switch := by_key.get((user_id, name))) is None or switch.is_on
            own.append(UserSkill(skill, user_id, "on" if is_on else "off", _clashes(skill, servers)))
        folders = {
            owner_id: self.folder_of(owner_id).own for owner_id in {owner_id for owner_id, _ in shared}
        }
        others = [
            UserSkill(found, owner_id, _status_of_shared(found, by_key.get((owner_id, name))))
            for owner_id, name in sorted(shared, key=lambda key: key[::-1])
            if (found := folders[owner_id].get(name))
        ]
        holders = [*self._server.by_name.values(), *(each.skill for each in own if each.status == "on")]
        return own + _giving_way(others, holders)

    def for_run(self, user_id: str, switches: Sequence[Switch]) -> RunSkills:
        accepted = [(s.owner_id, s.name) for s in switches if s.is_on and s.owner_id != user_id]
        added = [each.skill for each in self.of(user_id, accepted, switches) if each.status == "on"]
        kept = [skill for skill in self._server.offered(None).values() if not _clashes(skill, added)]
        mounts, tree = {skill.location.parent.parts: skill.file.parent for skill in added}, self._server.tree
        mounts |= {
            place: folder
            for place, folder in tree.mounts.items()
            if not any(_overlap(place, other) for other in mounts)
        }
        return RunSkills(
            {skill.manifest.name: skill for skill in (*kept, *added)},
            SkillTree(
                tree.folder, mounts, tree.manifests, tuple(_inode(skill.file.parent) for skill in added)
            ),
        )


def _status_of_shared(skill: Skill, switch: Switch | None) -> Status:
    if switch is None or not switch.is_on:
        return "off"
    return "on" if switch.digest == skill.digest else "changed"


def _giving_way(shared: list[UserSkill], holders: list[Skill]) -> list[UserSkill]:
    """Marks the shared skills that clash with one of `holders`, or with another shared one that is on."""
    in_force: list[Skill] = []
    for each in shared:
        if each.status == "on" and not _clashes(each.skill, holders + in_force):
            in_force.append(each.skill)
    return [
        replace(each, status="name_taken")
        if each.skill not in in_force and _clashes(each.skill, holders + in_force)
        else each
        for each in shared
    ]


def _clashes(skill: Skill, others: Iterable[Skill]) -> bool:
    """Tells whether a run cannot have a skill beside the others, for its name or its place in the tree."""
    name, place = skill.manifest.name, skill.location.parts[:-1]
    return any(name == other.manifest.name or _overlap(place, other.location.parts[:-1]) for other in others)


def _inode(folder: Path) -> int:
    try:
        return folder.stat().st_ino
    except OSError:  # It has just been deleted.
        return 0


def _overlap(one: Parts, other: Parts) -> bool:
    return one[: len(other)] == other[: len(one)]
