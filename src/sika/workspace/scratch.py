"""Hidden files and folders for work that is not finished. Everything here blocks.

A writer holds a lock on its file, which the system drops when the process ends. So any process, on any node,
can tell what was abandoned from what is only slow. A folder goes by the lock of a file beside it.
"""

import fcntl
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PREFIX = ".sika-draft-"
# What the backups and restores of version 0.1.0 used.
OLD_PREFIX = ".sika-scratch-"

_HELD, _FOLDER = ".held", ".d"
# Version 0.1.0 took no locks, so what it made counts as abandoned at this age.
_OLD_SECONDS = 24 * 3600


@contextmanager
def new_file(
    parent: Path, mode: int = 0o644, *, dir_fd: int | None = None
) -> Iterator[tuple[Path, BinaryIO]]:
    """Yield a new file and its path. It is removed after the block, unless the block has renamed it."""
    while True:
        path = parent / new_name()
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=dir_fd)
        try:
            with os.fdopen(descriptor, "wb") as file:
                if _lock(descriptor, path, dir_fd):
                    yield path, file
                    return
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path, dir_fd=dir_fd)


@contextmanager
def new_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty, private folder, which is removed after the block. Earlier leftovers there go first."""
    sweep(parent)
    with new_file(parent) as (lock, _):
        (folder := Path(f"{lock}{_FOLDER}")).mkdir(0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def write(path: Path, content: bytes) -> None:
    """Store all of `content` or nothing."""
    with new_file(path.parent) as (draft, file):
        file.write(content)
        file.flush()
        draft.replace(path)


def discard(folder: Path) -> None:
    """Remove a folder, so that nobody sees half of it. It takes no space, and a sweep may finish it."""
    hidden = folder.rename(folder.with_name(f"{new_name()}{_FOLDER}"))
    shutil.rmtree(hidden, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Remove what was abandoned directly in a folder."""
    with suppress(OSError):
        for path in [path for path in folder.iterdir() if path.name.startswith((PREFIX, OLD_PREFIX))]:
            remove_if_abandoned(path)


def remove_if_abandoned(path: Path) -> None:
    """Remove a scratch file or folder that nobody is writing. No link is followed."""
    # An agent can make things of such a name too, and they must not end a sweep.
    with suppress(OSError, RecursionError), _if_abandoned(path) as is_abandoned:
        if is_abandoned and stat.S_ISDIR(path.lstat().st_mode):
            shutil.rmtree(path, ignore_errors=True)
        elif is_abandoned:
            path.unlink()


def is_abandoned(path: Path) -> bool:
    with suppress(OSError), _if_abandoned(path) as found:
        return found
    return False


@contextmanager
def _if_abandoned(path: Path) -> Iterator[bool]:
    """Tell whether a writer is gone. The lock is kept meanwhile, so one that has only just begun notices."""
    if not (name := path.name.removesuffix(_FOLDER)).endswith(_HELD):
        yield time.time() - path.lstat().st_mtime > _OLD_SECONDS
        return
    try:
        descriptor = os.open(path.with_name(name), os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except FileNotFoundError:
        yield True
        return
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        yield False
    else:
        yield True
    finally:
        os.close(descriptor)


def _lock(descriptor: int, path: Path, dir_fd: int | None) -> bool:
    """Lock a new file. False if a sweep got to it first."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.lstat(path, dir_fd=dir_fd)
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError:
        pass  # On a file system without locks, a sweep gets none either.
    return True


def new_name() -> str:
    return f"{PREFIX}{uuid.uuid4().hex}{_HELD}"
