"""Reads and copies files of the source. No link is followed, since an agent's code may have made it."""

import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from sika.config.section import MIB
from sika.errors import SikaError
from sika.workspace import scratch

_MAX_TEXT_BYTES = 16 * MIB
_MAX_NAMED = 5


@dataclass
class Tree:
    """What lies under `root`, as paths relative to it."""

    root: Path
    folders: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)  # links, pipes and the like

    def notes(self) -> Iterator[str]:
        if self.others:
            more = f" and {len(self.others) - _MAX_NAMED} more" if self.others[_MAX_NAMED:] else ""
            yield f"links and special files are left: {', '.join(map(str, self.others[:_MAX_NAMED]))}{more}"


def scan(root: Path) -> Tree:
    """Lists a folder, which may be missing. Raises OSError if anything in it cannot be read."""
    tree, waiting = Tree(root), [Path()] if os.path.lexists(root) else []
    while waiting:
        mode = (path := root / (relative := waiting.pop())).lstat().st_mode
        if stat.S_ISDIR(mode):
            tree.folders.append(relative)
            waiting += [relative / child.name for child in sorted(path.iterdir(), reverse=True)]
        elif stat.S_ISREG(mode):
            _open(path).close()
            tree.files.append(relative)
        else:
            tree.others.append(relative)
    return tree


def copy(tree: Tree, target: Path, changed_after: float = float("-inf")) -> None:
    """Copies the files that changed after a time, with their times. A newer file in `target` stays."""
    for folder in tree.folders:
        (target / folder).mkdir(parents=True, exist_ok=True)
    for relative in tree.files:
        destination = target / relative
        with _open(tree.root / relative) as original:
            status = os.fstat(original.fileno())
            is_outdated = destination.exists() and destination.stat().st_mtime_ns >= status.st_mtime_ns
            if status.st_mtime <= changed_after or is_outdated:
                continue
            # Under another name until it is whole, since half a file would pass for a newer one.
            with scratch.new_file(destination.parent) as (draft, copied):
                shutil.copyfileobj(original, copied)
                copied.flush()
                os.fsync(copied.fileno())
                draft.chmod(0o755 if status.st_mode & stat.S_IXUSR else 0o644)
                os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
                draft.replace(destination)


def read(path: Path) -> bytes:
    with _open(path) as file:
        if len(content := file.read(_MAX_TEXT_BYTES + 1)) > _MAX_TEXT_BYTES:
            raise SikaError(f"{path.name} is larger than {_MAX_TEXT_BYTES // MIB} MiB")
    return content


def read_text(path: Path) -> str:
    return read(path).decode("utf-8-sig").replace("\r\n", "\n")


def _open(path: Path) -> BinaryIO:
    if not stat.S_ISREG(path.lstat().st_mode):
        raise SikaError(f"{path.name} is a link or a special file")
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
