"""What code can use in the sandbox, found by looking inside it."""

from dataclasses import dataclass
from typing import Self

_LIST_MODULES = """
import os, sys
folders = [folder for folder in sys.path if os.path.isdir(folder)]
print(*sys.builtin_module_names, *(name.split(".")[0] for folder in folders for name in os.listdir(folder)))
"""
# Prints the programs on one line and the modules on the next.
COMMAND = f"set -f; echo $(compgen -c); python -c '{_LIST_MODULES}' 2>/dev/null; true"

# What the model is told of, if it is there.
LIBRARIES = (
    "pandas", "scipy", "statsmodels", "sklearn", "duckdb", "pyarrow", "matplotlib", "seaborn", "plotly",
    "openpyxl", "xlsxwriter", "docx", "pptx", "reportlab", "pypdf", "pdfplumber",
)  # fmt: skip


@dataclass(frozen=True)
class Inventory:
    programs: frozenset[str] = frozenset()
    modules: frozenset[str] = frozenset()
    hosts: tuple[str, ...] = ()  # the patterns of those that can be reached

    @classmethod
    def parse(cls, output: str, hosts: tuple[str, ...]) -> Self:
        programs, _, modules = output.partition("\n")
        return cls(frozenset(programs.split()), frozenset(modules.split()), hosts)

    @property
    def libraries(self) -> list[str]:
        return [name for name in LIBRARIES if name in self.modules]

    @property
    def has_office(self) -> bool:
        return "soffice" in self.programs
