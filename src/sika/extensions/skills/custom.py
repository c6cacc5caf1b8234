"""Adds, changes and removes the skills under `custom`. Every function blocks."""

import shutil
from pathlib import Path
from typing import BinaryIO

from sika.config.settings import SkillSettings
from sika.errors import ConflictError, InvalidInputError, NotFoundError
from sika.extensions.saving import changing, draft_beside, save
from sika.extensions.skills.archive import Archive
from sika.extensions.skills.library import Skills
from sika.extensions.skills.manifest import FILE_NAME, MAX_BYTES, BadSkillError, parse, parse_new
from sika.extensions.skills.search import CUSTOM
from sika.workspace import text


def install(skills: Skills, file: BinaryIO, limits: SkillSettings) -> str:
    """The new skill's name. It appears whole or not at all."""
    try:
        archive = Archive(file, limits)
        name = parse_new(archive.manifest()).name
        folder = skills.folder / CUSTOM / name
        taken = ConflictError(f"There is already a skill named '{name}'. Delete it, or rename the new one.")
        if name in skills.by_name:
            raise taken
        draft = draft_beside(folder)
        with changing(folder):
            try:
                archive.unpack(draft)
                draft.rename(folder)
            except OSError:
                if folder.exists():
                    raise taken from None
                raise
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except BadSkillError as error:
        raise InvalidInputError("archive", str(error)) from None
    return name


def read(skills: Skills, name: str) -> str:
    with _existing(skills, name).open("rb") as file:
        return text.decode(file.read(MAX_BYTES))


def write(skills: Skills, name: str, content: str) -> None:
    """Replace a skill's SKILL.md, or make a skill that has only that."""
    skill = skills.by_name.get(name)
    if skill and skill.category != CUSTOM:
        raise ConflictError(f"'{name}' is a public skill, which is changed in its folder. Use another name.")
    try:
        manifest = (parse if skill else parse_new)(content.encode())
    except BadSkillError as error:
        raise InvalidInputError("content", str(error)) from None
    if manifest.name != name:
        raise InvalidInputError("content", f"name: expected '{name}', as in the address")
    file = skill.file if skill else skills.folder / CUSTOM / name / FILE_NAME
    for other in skills.by_name.values():
        if other is not skill and file.parent in other.file.parents:
            raise ConflictError(f"The folder {CUSTOM}/{name} holds the skill '{other.manifest.name}'.")
    save(file, content.encode(), new_mode=0o644)


def delete(skills: Skills, name: str) -> None:
    folder = _existing(skills, name).parent
    with changing(folder):
        if folder.is_symlink():
            folder.unlink()
        else:
            shutil.rmtree(folder.rename(draft_beside(folder)))


def _existing(skills: Skills, name: str) -> Path:
    skill = skills.by_name.get(name)
    if skill is None or skill.category != CUSTOM:
        raise NotFoundError("Custom skill", name)
    return skill.file
