"""Maps /mnt/skills to the host: the operator's folder, with skills from other places mounted in it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

Parts = tuple[str, ...]


@dataclass(frozen=True)
class SkillTree:
    folder: Path
    mounts: Mapping[Parts, Path]  # the bundled skills, and those that the operator linked to

    def locate(self, parts: Parts) -> tuple[Path, Parts]:
        """Return the host folder that holds a path, and the rest of the path from there."""
        for mount_point, folder in self.mounts.items():
            if parts[: len(mount_point)] == mount_point:
                return folder, parts[len(mount_point) :]
        return self.folder, parts

    def mounts_below(self, parts: Parts) -> dict[str, Path]:
        """Return the names in a folder that lead to a mount, each with the source of one such mount."""
        depth = len(parts)
        return {
            mount_point[depth]: folder
            for mount_point, folder in self.mounts.items()
            if len(mount_point) > depth and mount_point[:depth] == parts
        }

    def bind_mounts(self, parts: Parts = (), *, is_real: bool = True) -> Iterator[tuple[Parts, Path]]:
        """Yield the whole tree as files and folders that do not overlap, each with its source. Blocks.

        Nothing can be mounted at a place that a read-only folder lacks, so such a folder is taken apart.
        """
        own = self.folder.joinpath(*parts)
        if not (below := self.mounts_below(parts)):
            yield parts, self.mounts.get(parts, own)
            return
        names = set()
        with suppress(OSError):
            names = {path.name for path in own.iterdir() if is_real and not path.is_symlink()}
        for name in sorted(names | below.keys()):
            yield from self.bind_mounts((*parts, name), is_real=name in names)
