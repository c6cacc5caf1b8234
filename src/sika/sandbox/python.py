"""Finds the Python that commands get."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_DESCRIBE = """
import json, os, site, sys
print(json.dumps([os.path.realpath(sys._base_executable), sys.base_prefix, site.getsitepackages()]))
"""


@dataclass(frozen=True)
class PythonEnvironment:
    interpreter: Path  # the real file, not a virtual environment's link to it
    prefix: Path
    packages: tuple[Path, ...]


@cache
def describe_python(executable: str | None) -> PythonEnvironment:
    """Ask a Python where its files are. The default is Sika's own."""
    command = [executable or sys.executable, "-I", "-c", _DESCRIBE]
    interpreter, prefix, packages = json.loads(
        subprocess.run(command, capture_output=True, check=True, timeout=30).stdout
    )
    folders = (Path(folder).resolve() for folder in packages)
    return PythonEnvironment(
        Path(interpreter), Path(prefix).resolve(), tuple(f for f in folders if f.is_dir())
    )
