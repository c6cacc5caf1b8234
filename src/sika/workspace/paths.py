"""The paths that the model and clients see. None of them says where anything is on the host."""

import posixpath
from dataclasses import dataclass
from urllib.parse import quote

from sika.errors import InvalidInputError

USER_DATA = "/mnt/user-data"
WORKSPACE = f"{USER_DATA}/workspace"
UPLOADS = f"{USER_DATA}/uploads"
OUTPUTS = f"{USER_DATA}/outputs"
SKILLS = "/mnt/skills"
PROJECT = "/mnt/project"

WRITABLE = (WORKSPACE, OUTPUTS)
THREAD_FOLDERS = (WORKSPACE, UPLOADS, OUTPUTS)

MAX_DEPTH = 64


@dataclass(frozen=True)
class VirtualPath:
    """A normalized path under `root`, which is USER_DATA, SKILLS or PROJECT."""

    root: str
    parts: tuple[str, ...]

    def __str__(self) -> str:
        return "/".join((self.root, *self.parts))

    def __truediv__(self, name: str) -> "VirtualPath":
        return VirtualPath(self.root, (*self.parts, name))

    @property
    def parent(self) -> "VirtualPath":
        return VirtualPath(self.root, self.parts[:-1])

    @property
    def extension(self) -> str:
        return posixpath.splitext(str(self))[1].lower()

    def is_inside(self, folder: str) -> bool:
        return str(self).startswith(f"{folder}/")


def parse(text: str) -> VirtualPath:
    """Normalize a path, and refuse one outside the roots. A relative path starts in the workspace."""
    path = "/" + posixpath.normpath(posixpath.join(WORKSPACE, text)).lstrip("/")
    for root in (USER_DATA, SKILLS, PROJECT):
        if "\0" not in path and (path == root or path.startswith(f"{root}/")):
            parts = tuple(path.removeprefix(root).split("/")[1:])
            if len(parts) > MAX_DEPTH:
                problem = f"a path may be at most {MAX_DEPTH} folders deep"
                raise InvalidInputError("path", problem).coded("path_invalid")
            return VirtualPath(root, parts)
    raise InvalidInputError("path", f"{text!r} is not in {USER_DATA} or {SKILLS}")


def artifact_url(owner: str, path: VirtualPath) -> str:
    """`owner` is `threads/ID` or `projects/ID`."""
    return f"/api/{owner}/artifacts{quote(str(path))}"
