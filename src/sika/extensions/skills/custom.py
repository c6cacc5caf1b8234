"""Installs, reads, writes and deletes the skills under `custom`, the server's or a user's.

Every function blocks.
"""

import os
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO, Protocol
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from sika.config.settings import SkillSettings
from sika.documents import text
from sika.errors import ConflictError, InvalidInputError, NotFoundError, TooLargeError
from sika.extensions.file import explain_write_errors, write_atomically
from sika.extensions.skills.library import CUSTOM, Skill
from sika.extensions.skills.manifest import FILE_NAME, MAX_BYTES, BadSkillError, is_manifest, parse, parse_new
from sika.workspace import scratch
from sika.workspace.quota import RoomCheck, any_size

_MAX_DEPTH = 32
_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 1024
_MAX_SHOWN_BYTES = 1024 * 1024
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_IGNORED_NAMES = {"__MACOSX", ".DS_Store", ".git"}


class SkillFolder(Protocol):
    folder: Path
    own: dict[str, Skill]

    def holder_of(self, name: str) -> Skill | None: ...


def install(
    skills: SkillFolder, file: BinaryIO, limits: SkillSettings, require_room: RoomCheck = any_size
) -> str:
    """Unpack a skill from a zip archive, and return its name. It appears whole or not at all."""
    try:
        archive = _SkillArchive(file, limits)
        name = parse_new(archive.manifest()).name
        folder = skills.folder / CUSTOM / name
        if skills.holder_of(name):
            raise _taken(name)
        require_room(archive.unpacked_bytes)
        with explain_write_errors(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with scratch.new_folder(folder.parent) as drafts:
                archive.unpack(draft := drafts / "skill")
                try:
                    draft.rename(folder)
                except OSError:
                    if folder.exists():
                        raise _taken(name) from None
                    raise
    except BadSkillError as error:
        raise InvalidInputError("archive", str(error)).coded(error.code, **error.params) from None
    return name


def read(skills: SkillFolder, name: str) -> str:
    """Return the text of a custom skill's SKILL.md."""
    with _manifest_file(skills, name).open("rb") as file:
        return text.decode(file.read(MAX_BYTES))


def browse(skill: Skill, wanted: str | None) -> tuple[list[str], str]:
    """Return the paths of a skill's plain files, and the text of one, which by default is its SKILL.md."""
    folder = skill.file.parent
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    files = {
        os.fsencode(file.relative_to(folder)).decode(errors="replace"): file
        for file in found
        if file.is_file() and not file.is_symlink()
    }
    if (wanted := wanted or skill.file.name) not in files:
        raise NotFoundError("File", wanted)
    with files[wanted].open("rb") as file:
        if len(content := file.read(_MAX_SHOWN_BYTES + 1)) > _MAX_SHOWN_BYTES:
            problem = f"larger than the {_MAX_SHOWN_BYTES} bytes that can be read at once"
            raise InvalidInputError("file", problem).coded("too_large_to_read", limit=_MAX_SHOWN_BYTES)
    return sorted(files, key=lambda path: (path != skill.file.name, path)), text.decode(content)


def create(skills: SkillFolder, content: str) -> str:
    """Make a skill that has only a SKILL.md, and return its name."""
    try:
        name = parse_new(content.encode()).name
    except BadSkillError as error:
        raise InvalidInputError("content", str(error)).coded(error.code, **error.params) from None
    if skills.holder_of(name):
        raise _taken(name)
    write(skills, name, content)
    return name


def write(skills: SkillFolder, name: str, content: str) -> None:
    """Replace a skill's SKILL.md, or make a skill that has only that."""
    skill = skills.holder_of(name)
    if skill and skill.category != CUSTOM:
        raise ConflictError(
            f"'{name}' is a public skill, which is changed in its folder. Use another name."
        ).coded("skill_name_taken", name=name)
    try:
        manifest = (parse if skill else parse_new)(content.encode())
    except BadSkillError as error:
        raise InvalidInputError("content", str(error)).coded(error.code, **error.params) from None
    if manifest.name != name:
        raise InvalidInputError("content", f"name: expected '{name}', as in the address").coded(
            "skill_renamed", name=name
        )
    file = skill.file if skill else skills.folder / CUSTOM / name / FILE_NAME
    for other in skills.own.values():
        if other is not skill and file.parent in other.file.parents:
            raise ConflictError(f"The folder {CUSTOM}/{name} holds the skill '{other.manifest.name}'.").coded(
                "skill_name_taken", name=name
            )
    write_atomically(file, content.encode(), new_mode=0o644)


def delete(skills: SkillFolder, name: str) -> None:
    folder = _manifest_file(skills, name).parent
    with explain_write_errors(folder):
        if folder.is_symlink():
            folder.unlink()
        else:
            scratch.discard(folder)


def _taken(name: str) -> ConflictError:
    problem = f"There is already a skill named '{name}'. Delete it, or rename the new one."
    return ConflictError(problem).coded("skill_name_taken", name=name)


def _manifest_file(skills: SkillFolder, name: str) -> Path:
    skill = skills.own.get(name)
    if skill is None or skill.category != CUSTOM:
        raise NotFoundError("Custom skill", name)
    return skill.file


class _SkillArchive:
    """A zip archive of one skill. Making one checks every entry, before anything is written."""

    def __init__(self, file: BinaryIO, limits: SkillSettings) -> None:
        if file.seek(0, 2) > limits.max_archive_bytes:
            raise TooLargeError(
                f"The archive is larger than {limits.max_archive_bytes} bytes (skills.max_archive_bytes)."
            )
        with _explain_zip_errors():
            self._zip = ZipFile(file)
        entries = self._zip.infolist()
        if len(entries) > limits.max_files:
            raise TooLargeError(f"The archive has more than {limits.max_files} entries (skills.max_files).")
        # `zipfile` reads no more of an entry than its stated size.
        if sum(entry.file_size for entry in entries) > limits.max_unpacked_bytes:
            raise TooLargeError(
                f"The archive unpacks to more than {limits.max_unpacked_bytes} bytes "
                "(skills.max_unpacked_bytes)."
            )
        self._files = _skill_files(_validate_entries(entries))

    @property
    def unpacked_bytes(self) -> int:
        return sum(entry.file_size for entry in self._files.values())

    def manifest(self) -> bytes:
        with _explain_zip_errors(), self._zip.open(self._files[PurePosixPath(FILE_NAME)]) as content:
            return content.read(MAX_BYTES + 1)

    def unpack(self, folder: Path) -> None:
        for path, entry in self._files.items():
            (target := folder / path).parent.mkdir(parents=True, exist_ok=True)
            with _explain_zip_errors(), self._zip.open(entry) as source, target.open("xb") as copy:
                shutil.copyfileobj(source, copy)
            target.chmod(0o755 if entry.external_attr >> 16 & stat.S_IXUSR else 0o644)


@contextmanager
def _explain_zip_errors() -> Iterator[None]:
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise BadSkillError(f"not a zip archive, or a damaged one ({error})").coded(
            "skill_archive_damaged"
        ) from None


def _validate_entries(entries: list[ZipInfo]) -> dict[PurePosixPath, ZipInfo]:
    files: dict[PurePosixPath, ZipInfo] = {}
    for entry in entries:
        name = entry.filename
        if not (entry.flag_bits & _UTF8_NAME or name.isascii()):
            name = text.decode(name.encode("cp437", errors="replace"))
        path = PurePosixPath(name.replace("\\", "/"))
        if problem := _entry_problem(entry, path):
            raise _bad_entry(name[:200], problem)
        if not name.endswith(("/", "\\")) and _IGNORED_NAMES.isdisjoint(path.parts):
            if path in files:
                raise _bad_entry(name, "is in the archive twice")
            files[path] = entry
    if both := files.keys() & {folder for path in files for folder in path.parents}:
        raise _bad_entry(str(min(both)), "is both a file and a folder")
    return files


def _bad_entry(name: str, problem: str) -> BadSkillError:
    return BadSkillError(f"{name!r} {problem}").coded("skill_archive_entry_invalid", name=name)


def _entry_problem(entry: ZipInfo, path: PurePosixPath) -> str | None:
    if path.is_absolute() or ".." in path.parts or PureWindowsPath(path).drive:
        return "leads out of the skill's folder"
    sizes = [len(part.encode()) for part in path.parts]
    if len(sizes) > _MAX_DEPTH or sum(sizes) > _MAX_PATH_BYTES or max(sizes, default=0) > _MAX_NAME_BYTES:
        return "is too long a path"
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        return "is a link or a special file"
    if entry.flag_bits & _ENCRYPTED:
        return "has a password"
    # The other methods can expand without limit inside one read.
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        return "is not compressed with Deflate; make an ordinary zip"
    return None


def _skill_files(files: dict[PurePosixPath, ZipInfo]) -> dict[PurePosixPath, ZipInfo]:
    """Return the files of the folder that holds SKILL.md, however deep it was packed, relative to it."""
    manifests = [path for path in files if is_manifest(path.name)]
    if len(manifests) != 1:
        raise BadSkillError(f"expected one {FILE_NAME} in the archive, and found {len(manifests)}").coded(
            "skill_manifest_count", count=len(manifests)
        )
    root = manifests[0].parent
    return {
        PurePosixPath(FILE_NAME) if path in manifests else path.relative_to(root): entry
        for path, entry in files.items()
        if root in path.parents
    }
