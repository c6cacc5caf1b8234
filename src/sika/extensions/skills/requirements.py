"""What a skill needs from the sandbox: as its front matter says, and as its scripts show.

Few skills state their needs, so the scripts are read too. That is a guess, so a need that is not met sets a
skill aside only where a bundled one can do its job.
"""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Literal

from sika.sandbox.inventory import Inventory

_MAX_FILES = 500
_MAX_SCRIPT_BYTES = 256 * 1024
_NOT_RUN = {"node_modules", "tests", "test", "templates", "examples", "assets", "references"}
_JAVASCRIPT = (".js", ".mjs", ".cjs")
_NETWORK = re.compile(rb"\b(requests|httpx)\.(get|post|put|request)\(|\burlopen\(|\bawait fetch\(")
_DUCKDB_DOWNLOAD = re.compile(rb"[\"']INSTALL \w+")


@dataclass(frozen=True, order=True)
class Requirement:
    kind: Literal["module", "program", "network"]
    name: str = ""

    def __str__(self) -> str:
        names = {"module": f"the Python module {self.name}", "program": f"the program {self.name}"}
        return names.get(self.kind, self.name or "the network")

    def is_met(self, inventory: Inventory) -> bool:
        if self.kind == "network":
            return any(not self.name or fnmatchcase(self.name, host) for host in inventory.hosts)
        return self.name in (inventory.modules if self.kind == "module" else inventory.programs)


def declared(requires: object) -> frozenset[Requirement]:
    """Read `requires: {modules: [...], programs: [...], network: true}`. Any other form is passed over."""
    if not isinstance(requires, dict):
        return frozenset()
    found = {Requirement("network")} if str(requires.get("network")).lower() == "true" else set()
    for kind in ("module", "program"):
        names = requires.get(f"{kind}s") or []
        text = " ".join(
            name for name in (names if isinstance(names, list) else [names]) if isinstance(name, str)
        )
        found |= {Requirement(kind, name) for name in re.findall(r"[\w.+-]+", text)}
    return frozenset(found)


def of_scripts(folder: Path) -> frozenset[Requirement]:
    """Find what the scripts in a skill's folder import and call. Blocks."""
    files = [path.relative_to(folder) for path in islice(folder.rglob("*"), _MAX_FILES)]
    own = {Path(part).stem for file in files for part in file.parts}
    found: set[Requirement] = set()
    for file in files:
        # JavaScript elsewhere is likely to be for a browser.
        is_script = file.suffix == ".py" or (file.suffix in _JAVASCRIPT and file.parts[0] == "scripts")
        if is_script and _NOT_RUN.isdisjoint(file.parts):
            with suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError):
                if (path := folder / file).is_file() and path.stat().st_size <= _MAX_SCRIPT_BYTES:
                    found.update(_of_script(path.read_bytes(), file.suffix, own))
    return frozenset(found)


def _of_script(source: bytes, suffix: str, own: set[str]) -> Iterator[Requirement]:
    if _NETWORK.search(source):
        yield Requirement("network")
    if _DUCKDB_DOWNLOAD.search(source):
        yield Requirement("network", "extensions.duckdb.org")
    if suffix in _JAVASCRIPT:
        yield Requirement("program", "node")
        return
    with warnings.catch_warnings(action="ignore"):
        imported = {name.partition(".")[0] for name in _imports(ast.parse(source).body)}
    yield from (Requirement("module", name) for name in imported - own - sys.stdlib_module_names)


def _imports(statements: list[ast.stmt]) -> Iterator[str]:
    """Yield what a script cannot start without. An import that has a fallback is optional."""
    for statement in statements:
        match statement:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=str(module), level=0):
                yield module
            case ast.Try(body=body, handlers=handlers):
                if any(re.search(r"\braise\b|exit\(|\bpip\b", ast.unparse(handler)) for handler in handlers):
                    yield from _imports(body)
