"""Imports each user's own skills."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sika.extensions.skills import manifest
from sika.importer import files
from sika.importer.context import Context
from sika.importer.report import LeftOutError, Outcome
from sika.importer.source import subfolders
from sika.storage import skills
from sika.storage.skills import Switch
from sika.workspace import scratch

_MAX_DEPTH = 8


def import_skills(context: Context) -> None:
    found: list[tuple[str, Path]] = []
    for user, home in context.source.user_folders.items():
        try:
            found += [(user, folder) for folder in _skill_folders(home / "skills" / "custom")]
        except OSError as error:
            context.report.add_error("skills", f"The skills of {context.name_of(user)}", error)
    for user, folder in context.track(found, description="skills"):
        name = f"Skill {folder.name} of {context.name_of(user)}"
        context.report.attempt("skills", name, partial(_import, context, user, folder))


def _skill_folders(parent: Path, depth: int = 0) -> Iterator[Path]:
    """Yields the folders that hold a skill, or that should, so that a broken one is named."""
    for folder in subfolders(parent):
        is_group = depth < _MAX_DEPTH and not (folder.is_symlink() or (folder / manifest.FILE_NAME).exists())
        yield from (list(_skill_folders(folder, depth + 1)) if is_group else []) or [folder]


def _import(context: Context, user: str, folder: Path, notes: list[str]) -> Outcome:
    target, home = context.target, context.source.user_folders[user]
    key = f"skill {user} {folder.relative_to(home)}"
    if target.recorded(key) is not None:
        return Outcome.EARLIER
    owner_id = context.owner_of(user)
    if folder.is_symlink():
        raise LeftOutError("its folder is a link")
    name = manifest.parse(content := files.read(folder / manifest.FILE_NAME)).name
    switch = Switch(owner_id, name, is_on=not _is_switched_off(home, name), digest="")
    tree = files.scan(folder)
    notes += tree.notes()
    destination = target.locations.home.joinpath("users", owner_id, "skills", "custom", folder.name)
    if destination.exists():
        # With the same text, it is from an import that was stopped before it could record the skill.
        if not (file := destination / manifest.FILE_NAME).is_file() or file.read_bytes() != content:
            raise LeftOutError(f"its owner has another skill called {folder.name}")
    elif not target.is_dry_run:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with scratch.new_folder(destination.parent) as drafts:
            files.copy(tree, draft := drafts / "skill")
            draft.rename(destination)
    target.commit(key, lambda db: skills.set_switch(db, owner_id, switch))
    return Outcome.IMPORTED


def _is_switched_off(home: Path, name: str) -> bool:
    path = home / "skills" / "_skill_states.json"
    states = json.loads(files.read_text(path)) if path.exists() else {}
    return states.get(name, {}).get("enabled") is False
