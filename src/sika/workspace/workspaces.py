"""Locates each thread's files on the host, and keeps host paths out of text for a model or a client."""

import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sika.config.locations import Locations
from sika.errors import InvalidInputError
from sika.workspace import paths
from sika.workspace.files import SkillTree, ThreadFiles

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
        """Copy one thread's files to another, links as links. Each is an owner and a thread. Blocks."""
        if parts := self.copied_parts(*source):
            self._folder(*target).mkdir(parents=True, exist_ok=True)
            subprocess.run(["cp", "-RPp", *parts, self._folder(*target)], check=True, capture_output=True)

    def remove(self, owner_id: str, thread_id: str, kind: str = "threads") -> None:
        """Delete a thread's files, even folders left locked or nested too deep for `shutil`. Blocks."""
        folder = self._folder(owner_id, thread_id, kind)
        if folder.exists():
            subprocess.run(["chmod", "-R", "u+rwX", folder], check=False, capture_output=True)
            subprocess.run(["rm", "-rf", folder], check=True)

    def _folder(self, owner_id: str, thread_id: str, kind: str = "threads") -> Path:
        for field, value in (("user_id", owner_id), ("thread_id", thread_id)):
            if not _ID.fullmatch(value):
                raise InvalidInputError(field, "use 1 to 64 letters, digits, _ or -")
        return self._locations.home.joinpath("users", owner_id, kind, thread_id)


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
