"""Changes config.yaml as a careful person would: the comments stay, and a bad edit is never saved."""

import difflib
import fcntl
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any
from uuid import uuid4

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from sika.config.document import ConfigDocument
from sika.config.list_layout import ListLayout, is_comment
from sika.config.locations import Locations
from sika.config.section import RawSettings
from sika.errors import ConflictError, SetupError

Change = Callable[[RawSettings], None]

_BOM = "\ufeff"
_WIDTH = 4096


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
    except SetupError as error:
        refusal = ConflictError(f"Nothing was saved. Edit {path} by hand. {error}")
        raise refusal.coded("config_invalid", problem=str(error)) from error
    except (YAMLError, UnicodeDecodeError) as error:
        problem = "It is written in a way that Sika cannot edit."
        refusal = ConflictError(f"Nothing was saved. Edit {path} by hand. {problem}")
        raise refusal.coded("config_not_editable") from error
    except OSError as error:
        refusal = ConflictError(f"Cannot write {path}: {error.strerror}. Edit it by hand.")
        raise refusal.coded("file_not_writable", path=str(path)) from error


def _edited(original: str, change: Change) -> str:
    """Applies `change` in the first way that gives the right settings, starting with the gentlest."""
    text = original.removeprefix(_BOM).replace("\r\n", "\n")
    lines = text.removesuffix("\n").split("\n") if text else []
    yaml = _styled_like(text)
    expected: Any = yaml.load(text) or {}
    lists = {key: [*value] for key, value in expected.items() if isinstance(value, list)}
    # From the last list to the first, so that the line numbers hold.
    places = [(key, expected.lc.data[key][0]) for key in reversed(lists) if key in expected.lc.data]
    change(expected)
    arranged = lines
    for key, key_line in places:
        arranged = _with_list(arranged, key_line, lists[key], expected.get(key) or [])

    edited = "\n".join([*arranged, ""])
    if not _reads_as(edited, expected):
        # The comments are set aside, since ruamel.yaml drops one with the value above it.
        tree = yaml.load("".join(f"{line}\n" for line in lines if not is_comment(line))) or {}
        change(tree)
        edited = "\n".join([*_with_comments(arranged, _dumped(yaml, tree)), ""])
    if not _reads_as(edited, expected):
        # Inside a block of text, what looks like a comment is not one.
        edited = "\n".join([*_dumped(yaml, expected), ""])
    return edited.replace("\n", "\r\n") if "\r\n" in original else edited


def _with_list(lines: list[str], key_line: int, old: list[Any], new: list[Any]) -> list[str]:
    """Returns the lines with the entries of one list moved, removed or added as `new` has them."""
    layout = ListLayout.read(lines, key_line)
    indexes = {id(entry): index for index, entry in enumerate(old)}
    if layout is None or not len(layout.entries) == len(indexes) == len(old):
        return lines
    yaml = YAML()
    yaml.width = _WIDTH
    return layout.rearranged(
        [indexes[id(entry)] for entry in new if id(entry) in indexes],
        [_dumped(yaml, [entry]) for entry in new if id(entry) not in indexes],
    )


def _dumped(yaml: YAML, tree: Any) -> list[str]:
    yaml.dump(tree, dumped := io.StringIO())
    return dumped.getvalue().removesuffix("\n").split("\n")


def _reads_as(text: str, expected: RawSettings) -> bool:
    try:
        return bool(YAML().load(text) == expected)
    except YAMLError:
        return False


def _styled_like(text: str) -> YAML:
    dash = re.search(r"^( *)- ", text, re.MULTILINE)
    key = re.search(r"^\w+:.*\n( +)\w", text, re.MULTILINE)
    offset = min(len(dash[1]), 4) if dash else 2
    yaml = YAML()
    yaml.indent(mapping=len(key[1]) if key else 2, sequence=offset + 2, offset=offset)
    yaml.preserve_quotes, yaml.width = True, _WIDTH
    return yaml


def _with_comments(old: list[str], new: list[str]) -> list[str]:
    """Returns `new`, with each comment of `old` in front of the line that it stood above."""
    bare: list[str] = []
    above: list[list[str]] = [[]]
    for line in old:
        if is_comment(line):
            above[-1].append(line)
        else:
            bare.append(line)
            above.append([])
    merged: list[str] = []
    matcher = difflib.SequenceMatcher(None, [*map(_words, bare)], [*map(_words, new)], autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        replacements = new[new_start:new_end]
        for index in range(start, end):
            merged += [*above[index], *replacements[index - start : index - start + 1]]
        merged += replacements[end - start :]
    return merged + above[-1]


def _words(line: str) -> tuple[str, ...]:
    """Returns a line's words up to any anchor or alias, since a dump may move those and indent anew."""
    return tuple(takewhile(lambda word: word[0] not in "&*", line.split()))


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
