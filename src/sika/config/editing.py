"""Changes config.yaml as a careful person would: the comments stay, and a bad edit is never saved."""

import difflib
import fcntl
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from sika.config.document import ConfigDocument
from sika.config.locations import Locations
from sika.config.section import RawSettings
from sika.errors import ConflictError, SetupError

Change = Callable[[RawSettings], None]

_BOM = "\ufeff"


@contextmanager
def config_lock(locations: Locations) -> Iterator[None]:
    """Locks the config files against other processes, from a read to its write. Blocks."""
    with (locations.home / "config.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def edit_config(locations: Locations, change: Change) -> None:
    """Applies `change` to the file's settings and saves them. With no file, one is made in home. Blocks."""
    path = (locations.config_file() or locations.home / "config.yaml").resolve()
    try:
        with config_lock(locations):
            before = path.read_bytes() if path.exists() else b""
            ConfigDocument(path, before).settings(os.environ)
            after = _edited(before.decode(), change).encode()
            ConfigDocument(path, after).settings(os.environ)
            _save(path, after)
    except (SetupError, YAMLError, UnicodeDecodeError) as error:
        problem = error if isinstance(error, SetupError) else "It is written in a way that Sika cannot edit."
        raise ConflictError(f"Nothing was saved. Edit {path} by hand. {problem}") from error
    except OSError as error:
        raise ConflictError(f"Cannot write {path}: {error.strerror}. Edit it by hand.") from error


def _edited(text: str, change: Change) -> str:
    """Applies `change` with the comments set aside, since ruamel.yaml drops one with the value above it."""
    lines = text.removeprefix(_BOM).replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    bare = [line for line in lines if not _is_comment(line)]
    yaml = _styled_like(text)
    tree = yaml.load("\n".join([*bare, ""])) or {}
    change(tree)
    yaml.dump(tree, dumped := io.StringIO())
    edited = "\n".join([*_with_comments(lines, dumped.getvalue().removesuffix("\n").split("\n")), ""])

    # Inside a block of text, what looks like a comment is not one.
    expected = yaml.load(text) or {}
    change(expected)
    if yaml.load(edited) != expected:
        yaml.dump(expected, dumped := io.StringIO())
        edited = dumped.getvalue()
    return edited.replace("\n", "\r\n") if "\r\n" in text else edited


def _is_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _styled_like(text: str) -> YAML:
    dash = re.search(r"^( *)- ", text, re.MULTILINE)
    key = re.search(r"^\w+:.*\n( +)\w", text, re.MULTILINE)
    offset = min(len(dash[1]), 4) if dash else 2
    yaml = YAML()
    yaml.indent(mapping=len(key[1]) if key else 2, sequence=offset + 2, offset=offset)
    yaml.preserve_quotes, yaml.width = True, 4096
    return yaml


def _with_comments(old: list[str], new: list[str]) -> list[str]:
    """Returns `new`, with each comment of `old` in front of the line that it stood above."""
    bare: list[str] = []
    above: list[list[str]] = [[]]
    for line in old:
        if _is_comment(line):
            above[-1].append(line)
        else:
            bare.append(line)
            above.append([])
    merged: list[str] = []
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, bare, new, False).get_opcodes():
        replacements = new[new_start:new_end]
        for index in range(start, end):
            merged += [*above[index], *replacements[index - start : index - start + 1]]
        merged += replacements[end - start :]
    return merged + above[-1]


def replace_file(path: Path, content: bytes, *, draft: Path, mode: int) -> None:
    """Replaces a file atomically: a reader sees the old or the new. `draft` is an unused name beside it."""
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            draft.chmod(mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _save(path: Path, content: bytes) -> None:
    """Replaces the config file, and gives other users no access, since it holds keys."""
    mode = path.stat().st_mode & 0o770 if path.exists() else 0o600
    replace_file(path, content, draft=path.with_name(f".sika-{uuid4().hex}"), mode=mode)
