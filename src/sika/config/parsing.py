"""Reads YAML with a limit on its depth, and names the line of a fault in the syntax of config.yaml."""

import codecs
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, RoundTripConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scanner import RoundTripScanner, Scanner, ScannerError

from sika.config.deerflow import is_deerflow_config
from sika.errors import SetupError

MAX_DEPTH = 32
# Web pages and word processors put these where YAML wants a space, and YAML reads them as letters.
_ODD_SPACE = re.compile(r"[ \t-]*+(?:[\w.-]++: *+)?([\u00a0\u2000-\u200b\u202f\u205f\u3000])")


class _DepthLimitedScanner(Scanner):
    """Stops at once where the text is nested too deep.

    `YAML.max_depth` comes too late: the scanner looks far ahead, at a cost that grows with the depth.
    """

    def fetch_more_tokens(self) -> None:
        super().fetch_more_tokens()
        if len(self.indents) + self.flow_level > MAX_DEPTH:
            problem = f"nested more than {MAX_DEPTH} levels deep"
            raise ScannerError(None, None, problem, self.reader.get_mark())


class _DepthLimitedRoundTripScanner(_DepthLimitedScanner, RoundTripScanner):
    pass


class _LastKeyWins(RoundTripConstructor):
    def check_mapping_key(self, *_: Any, **__: Any) -> bool:
        return True


class _Yaml11Resolver(VersionedResolver):
    """Reads scalars as YAML 1.1. Setting `YAML.version` is not enough, since a leading `---` resets it."""

    @property
    def processing_version(self) -> tuple[int, int]:
        return 1, 1


def parse(path: Path | None, content: bytes) -> Any:
    """Parses config.yaml into values that remember their lines. Raises SetupError for bad syntax."""
    _refuse_odd_spaces(path, content)
    try:
        if is_deerflow_config(_load_with_repeats(content, VersionedResolver)):
            # As DeerFlow reads it: `yes` is true, and a block that is repeated replaces the earlier one.
            return _load_with_repeats(content, _Yaml11Resolver)
        return shallow_yaml().load(content)
    except MarkedYAMLError as error:
        raise SetupError(f"{path}, line {error.problem_mark.line + 1}: {_problem(error)}") from error
    except Exception as error:
        raise SetupError(f"{path}: cannot be read as YAML in UTF-8: {error}") from error


def shallow_yaml(*, text_only: bool = False) -> YAML:
    """Returns a depth-limited reader. With `text_only`, scalars are strings and remember no line."""
    yaml = YAML(typ="base" if text_only else "rt", pure=True)
    yaml.Scanner = _DepthLimitedScanner if text_only else _DepthLimitedRoundTripScanner
    return yaml


def _load_with_repeats(content: bytes, resolver: type[VersionedResolver]) -> Any:
    yaml = shallow_yaml()
    yaml.Constructor, yaml.Resolver = _LastKeyWins, resolver
    return yaml.load(content)


def _problem(error: MarkedYAMLError) -> str:
    # The parser's own text quotes the file, which may hold a key.
    problem: str = error.problem
    if isinstance(error, DuplicateKeyError):
        return problem.partition(" with value")[0]
    if "'\\t'" in problem:
        return "YAML is indented with spaces, not tabs"
    if error.context and error.context_mark:
        problem += f" ({error.context}, from line {error.context_mark.line + 1})"
    return problem


def _refuse_odd_spaces(path: Path | None, content: bytes) -> None:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    lines = enumerate(re.split(r"\r\n?|\n", text))
    suspects = {number: found[1] for number, line in lines if (found := _ODD_SPACE.match(line))}
    if suspects and (numbers := suspects.keys() - _lines_in_strings(text)):
        space = suspects[number := min(numbers)]
        raise SetupError(
            f"{path}, line {number + 1}: {unicodedata.name(space).lower()} (U+{ord(space):04X}), "
            "which often comes with pasted text. Replace each with an ordinary space."
        )


def _lines_in_strings(text: str) -> set[int]:
    """Returns the lines inside quoted or block strings, such as a prompt, where any character is allowed."""
    lines: set[int] = set()
    with suppress(YAMLError):
        for token in shallow_yaml().scan(text):
            if getattr(token, "style", None):
                start, end = token.start_mark, token.end_mark
                lines.update(range(start.line + 1, end.line + (token.style in "'\"")))
    return lines
