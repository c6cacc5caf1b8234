"""What lies where in /mnt/skills: the operator's folder, with skills from other places grafted on."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

Parts = tuple[str, ...]


@dataclass(frozen=True)
class SkillTree:
    folder: Path
    grafts: Mapping[Parts, Path]  # the bundled skills, and those that the operator linked to

    def locate(self, parts: Parts) -> tuple[Path, Parts]:
        """A folder on the host, and the way on from there."""
        for place, folder in self.grafts.items():
            if parts[: len(place)] == place:
                return folder, parts[len(place) :]
        return self.folder, parts

    def branches(self, parts: Parts) -> dict[str, Path]:
        """The names in a folder that lead to a graft, each with one that it leads to."""
        depth = len(parts)
        return {
            place[depth]: folder
            for place, folder in self.grafts.items()
            if len(place) > depth and place[:depth] == parts
        }

    def pieces(self, parts: Parts = (), *, is_real: bool = True) -> Iterator[tuple[Parts, Path]]:
        """The whole tree as files and folders that do not overlap. Blocks.

        Nothing can be mounted at a place that a read-only folder lacks, so such a folder is taken apart.
        """
        own = self.folder.joinpath(*parts)
        if not (branches := self.branches(parts)):
            yield parts, self.grafts.get(parts, own)
            return
        names = set()
        with suppress(OSError):
            names = {path.name for path in own.iterdir() if is_real and not path.is_symlink()}
        for name in sorted(names | branches.keys()):
            yield from self.pieces((*parts, name), is_real=name in names)
