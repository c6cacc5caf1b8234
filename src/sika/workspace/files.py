"""Reads and writes a thread's files. Every method blocks.

A command in the sandbox can make links, and swap them while we look. So a path is never resolved and then
used: it is opened one folder at a time, and no step follows a link.
"""

import errno
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sika.errors import DiskFullError, InvalidInputError, NotFoundError, means_disk_full
from sika.workspace import scratch
from sika.workspace.paths import MAX_DEPTH, PROJECT, SKILLS, THREAD_FOLDERS, USER_DATA, VirtualPath

Parts = tuple[str, ...]
_NO_LINKS = os.O_NOFOLLOW | os.O_CLOEXEC


@dataclass(frozen=True)
class SkillTree:
    folder: Path
    mounts: Mapping[Parts, Path]  # the bundled skills, users' own, and those that the operator linked to
    manifests: frozenset[VirtualPath] = frozenset()  # so that a tree with another skill is another tree
    inodes: tuple[int, ...] = ()  # of users' folders, since a mount stays with a folder that is replaced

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


@dataclass(frozen=True)
class FileInfo:
    path: VirtualPath
    status: os.stat_result

    @property
    def name(self) -> str:
        return self.path.parts[-1]

    @property
    def version(self) -> str:
        return version_of(self.status)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)


@dataclass(frozen=True)
class ThreadFiles:
    """One thread's folders, the skills and the thread's project, addressed by virtual path.

    A project has the same folders, and keeps its files as uploads. So they are stored and converted alike.
    """

    owner_id: str
    thread_id: str
    user_data: Path
    skills: SkillTree
    project: "ThreadFiles | None" = None

    def resolve(self, path: VirtualPath) -> "tuple[ThreadFiles, VirtualPath]":
        """Return whose file a path really is, and its path there."""
        if path.root != PROJECT:
            return self, path
        if self.project is None:
            raise NotFoundError("File", str(path))
        return self.project, VirtualPath(USER_DATA, ("uploads", *path.parts))

    def host_folder(self, folder: str) -> Path:
        return self.user_data / folder.removeprefix(f"{USER_DATA}/")

    def create(self) -> None:
        """Create the thread's folders. It is done on demand, so a thread that touches no file has none."""
        for folder in THREAD_FOLDERS:
            self.host_folder(folder).mkdir(parents=True, exist_ok=True)

    def open(self, path: VirtualPath) -> BinaryIO:
        with _explain_os_errors(path), self._open_folder(path.parent) as folder:
            # Without O_NONBLOCK, a named pipe would block this OS thread for ever.
            name = _name(path) if path.parts else b"."
            descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK | _NO_LINKS, dir_fd=folder)
        if not stat.S_ISREG(mode := os.fstat(descriptor).st_mode):
            os.close(descriptor)
            problem = "this is a folder, not a file" if stat.S_ISDIR(mode) else "this is not a regular file"
            raise InvalidInputError(str(path), problem).coded("not_a_file")
        return os.fdopen(descriptor, "rb")

    def read(self, path: VirtualPath, limit: int) -> bytes:
        with self.open(path) as file:
            if os.fstat(file.fileno()).st_size > limit:
                problem = f"larger than the {limit} bytes that can be read at once"
                raise InvalidInputError(str(path), problem).coded("too_large_to_read", limit=limit)
            return file.read(limit)

    @contextmanager
    def atomic_writer(self, path: VirtualPath) -> Iterator[BinaryIO]:
        """Yield a new file, which replaces whatever is at `path` only once it is complete."""
        with (
            _explain_os_errors(path),
            self._open_folder(path.parent, create=True) as folder,
            scratch.new_file(Path(), dir_fd=folder) as (draft, file),
        ):
            with suppress(FileNotFoundError):
                if stat.S_ISREG(mode := os.lstat(_name(path), dir_fd=folder).st_mode):
                    os.fchmod(file.fileno(), mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
            os.replace(draft, _name(path), src_dir_fd=folder, dst_dir_fd=folder)

    def write(self, path: VirtualPath, content: bytes) -> None:
        with self.atomic_writer(path) as file:
            file.write(content)

    def remove(self, path: VirtualPath) -> None:
        with _explain_os_errors(path), self._open_folder(path.parent) as folder:
            os.unlink(_name(path), dir_fd=folder)

    def entries(self, path: VirtualPath) -> list[FileInfo]:
        """List a folder by name, with the skills that are mounted in it and without unfinished writes."""
        mounted = self.skills.mounts_below(path.parts) if path.root == SKILLS else {}
        found = {}
        with (
            suppress(*((NotFoundError, InvalidInputError) if mounted else ())),
            _explain_os_errors(path),
            self._open_folder(path) as folder,
            os.scandir(folder) as listing,
        ):
            for item in listing:
                name = os.fsencode(item.name).decode(errors="replace")
                with suppress(FileNotFoundError):
                    found[item.name] = FileInfo(path / name, item.stat(follow_symlinks=False))
        for name, source in mounted.items():
            with suppress(OSError):
                found[name] = FileInfo(path / name, source.stat())
        hidden = (scratch.PREFIX, ".converted") if path.root == PROJECT else scratch.PREFIX
        shown = (entry for entry in found.values() if not entry.name.startswith(hidden))
        return sorted(shown, key=lambda entry: entry.name)

    def walk(self, path: VirtualPath, depth: int = MAX_DEPTH) -> Iterator[FileInfo]:
        for entry in self.entries(path):
            yield entry
            if entry.is_folder and depth > 1:
                with suppress(InvalidInputError, NotFoundError):
                    yield from self.walk(entry.path, depth - 1)

    @contextmanager
    def _open_folder(self, path: VirtualPath, *, create: bool = False) -> Iterator[int]:
        owner, path = self.resolve(path)
        root, parts = self.skills.locate(path.parts) if path.root == SKILLS else (owner.user_data, path.parts)
        descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for part in parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part.encode(), dir_fd=descriptor)
                inner = os.open(part.encode(), os.O_RDONLY | os.O_DIRECTORY | _NO_LINKS, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)


def version_of(status: os.stat_result) -> str:
    """Return a text that changes whenever a file does."""
    return f"{status.st_ctime_ns:x}-{status.st_size:x}"


def _name(path: VirtualPath) -> bytes:
    # Names are UTF-8 on disk, whatever the server's locale.
    return path.parts[-1].encode()


@contextmanager
def _explain_os_errors(path: VirtualPath) -> Iterator[None]:
    """Turn an OSError into an error about the virtual path, since its own text may hold a host path."""
    try:
        yield
    except FileNotFoundError:
        raise NotFoundError("File", str(path)) from None
    except OSError as error:
        if means_disk_full(error):
            raise DiskFullError(f"{path} was not written") from None
        if error.errno in (errno.ELOOP, errno.ENOTDIR):
            problem = "part of the path is a link, which is not followed, or a file where a folder should be"
            raise InvalidInputError(str(path), problem).coded("path_invalid") from None
        raise InvalidInputError(str(path), error.strerror or "cannot be used").coded("path_invalid") from None
