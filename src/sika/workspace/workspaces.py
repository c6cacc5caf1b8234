"""Locates each thread's files on the host, and keeps host paths out of text for a model or a client."""

import errno
import logging
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from sika.config.locations import Locations
from sika.errors import DiskFullError, InvalidInputError, UnavailableError
from sika.storage.space import require_space
from sika.workspace import leftovers, paths
from sika.workspace.files import SkillTree, ThreadFiles
from sika.workspace.quota import bytes_in

logger = logging.getLogger(__name__)

# In a thread's folder, the files of its links.
SHARES = "shares"
_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_PACKAGE_FOLDER = Path(__file__).parents[1]


class Workspaces:
    """Opens, copies and removes threads' folders, which lie in the home under their owner."""

    def __init__(self, locations: Locations, skills: Callable[[], SkillTree]) -> None:
        self._locations = locations
        self._skills = skills

    def of(
        self,
        owner_id: str,
        thread_id: str,
        project: ThreadFiles | None = None,
        skills: SkillTree | None = None,
    ) -> ThreadFiles:
        """Return a thread's folders, with the server's skills unless `skills` gives those of a run."""
        user_data = self._folder(owner_id, thread_id) / "user-data"
        return ThreadFiles(owner_id, thread_id, user_data, skills or self._skills(), project)

    def of_project(self, owner_id: str, project_id: str) -> ThreadFiles:
        """Return a project's folders, in which its files are both uploads and under /mnt/project."""
        folder = self._folder(owner_id, project_id, "projects")
        files = ThreadFiles(owner_id, project_id, folder / "user-data", self._skills())
        return replace(files, project=files)

    def copied_parts(self, owner_id: str, thread_id: str) -> list[Path]:
        """List what a copy of a thread gets from its folder, which is all but its shares. Blocks."""
        return [part for part in self._folder(owner_id, thread_id).glob("*") if part.name != SHARES]

    def copy(self, source: tuple[str, str], target: tuple[str, str]) -> None:
        """Copy one thread's files to another, links as links. Blocks.

        Each is an owner and a thread. After a failure, the caller removes what was copied.
        """
        if not (parts := self.copied_parts(*source)):
            return
        require_space(folder := self._folder(*target), bytes_in(parts))
        folder.mkdir(parents=True, exist_ok=True)
        in_english = os.environ | {"LC_ALL": "C"}
        done = subprocess.run(
            ["cp", "-RPp", *parts, folder], env=in_english, capture_output=True, check=False
        )
        if done.returncode:
            raise _copy_failure(done.stderr.decode(errors="replace"))
        leftovers.sweep_tree(folder)  # An upload may have been under way in the source.

    def remove(self, owner_id: str, thread_id: str, kind: str = "threads") -> None:
        """Delete a thread's files, even folders left locked or nested too deep for `shutil`. Blocks."""
        with self.remover(owner_id, thread_id, kind) as remove:
            remove()

    @contextmanager
    def remover(self, owner_id: str, thread_id: str, kind: str = "threads") -> Iterator[Callable[[], None]]:
        """Yield a call that deletes the folder that is there now, and none that takes its place. Blocks.

        A node may be paused after it has decided to delete, and a new thread may have the id by then.
        """
        folder, opened = self._folder(owner_id, thread_id, kind), None
        with ExitStack() as held:
            with suppress(OSError):
                # While it is open, no other folder gets its inode.
                held.callback(os.close, opened := os.open(folder, os.O_RDONLY))
            yield partial(_remove_if_same, folder, opened)

    def _folder(self, owner_id: str, thread_id: str, kind: str = "threads") -> Path:
        for field, value in (("user_id", owner_id), ("thread_id", thread_id)):
            if not _ID.fullmatch(value):
                raise InvalidInputError(field, "use 1 to 64 letters, digits, _ or -")
        return self._locations.home.joinpath("users", owner_id, kind, thread_id)


def _remove_if_same(folder: Path, opened: int | None) -> None:
    """`opened` is None if the folder could not be opened. If it is there now, the caller has to ask again."""

    def is_same() -> bool:
        try:
            status = folder.stat()
            if opened is None:
                raise OSError(errno.EAGAIN, "The folder is new, or cannot be opened")
            return os.path.samestat(os.fstat(opened), status)
        except FileNotFoundError:
            return False

    if is_same():
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=False, capture_output=True)
    if is_same():
        subprocess.run(["rm", "-rf", folder], check=True)


def _copy_failure(complaints: str) -> UnavailableError:
    """Word what `cp` printed. That has host paths, so only the log gets it."""
    if any(os.strerror(number) in complaints for number in (errno.ENOSPC, errno.EDQUOT)):
        return DiskFullError()
    logger.warning("A thread's files could not be copied: %s", complaints.partition("\n")[0])
    return UnavailableError("The thread's files could not be copied. The server's log says why.")


def server_folders(locations: Locations) -> list[Path]:
    """Return the folders that hold this server's data, config and code."""
    checkout = [_PACKAGE_FOLDER.parents[1]] if _PACKAGE_FOLDER.parent.name == "src" else []
    return [locations.home, locations.cwd, locations.config_folder(), *checkout]


def hide_host_paths(
    text: str, files: ThreadFiles, private: Sequence[Path], aliases: Mapping[str, str] | None = None
) -> str:
    """Replace host paths in `text` with their virtual paths or `aliases`, and `private` ones with /host."""
    # A short path such as /app or /usr/local tells nothing, and is too likely to be someone's own text.
    folders = (*private, Path(sys.prefix), Path(sys.base_prefix))
    names = {str(path): "/host" for path in folders if len(path.parts) > 2 and str(path) != "/usr/local"}
    names.update(aliases or {})
    names |= {str(files.user_data): paths.USER_DATA, str(files.skills.folder): paths.SKILLS}
    names |= {str(files.project.host_folder(paths.UPLOADS)): paths.PROJECT} if files.project else {}
    names |= {str(folder): "/".join((paths.SKILLS, *place)) for place, folder in files.skills.mounts.items()}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.-])(?:{longest_first})(?![\w-])", lambda found: names[found[0]], text)
