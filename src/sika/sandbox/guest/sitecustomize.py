"""Runs at the start of every Python in the sandbox, which may be as old as 3.8."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

_CJK_FAMILY = "Noto Sans CJK SC"


def after_import(name: str, adjust: Callable[[Any], None]) -> None:
    """Call `adjust` with a module once it is imported. Importing it here would slow down every start."""

    class Finder:
        def find_spec(self, wanted: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
            spec = PathFinder.find_spec(wanted, path) if wanted == name else None
            if spec and (loader := spec.loader):
                execute = loader.exec_module

                def execute_and_adjust(module: ModuleType) -> None:
                    execute(module)
                    adjust(module)

                loader.exec_module = execute_and_adjust  # type: ignore[method-assign]
            return spec

    sys.meta_path.insert(0, Finder())


def _fall_back_on_cjk_font(font_manager: Any) -> None:
    """Add the font to every list of families. A matplotlibrc would not do, since themes replace that list."""
    if not any(font.name == _CJK_FAMILY for font in font_manager.fontManager.ttflist):
        return
    settings = sys.modules["matplotlib"].rcParams
    # Models often name a font that is not here, such as SimHei. Each label would then bring two warnings.
    sys.modules["logging"].getLogger("matplotlib.font_manager").setLevel("ERROR")
    validate = settings.validate["font.family"]
    settings.validate["font.family"] = lambda value: [*dict.fromkeys([*validate(value), _CJK_FAMILY])]
    settings["font.family"] = settings["font.family"]


after_import("matplotlib.font_manager", _fall_back_on_cjk_font)
# What pip installs for the thread comes first, so that a newer version wins.
sys.path.insert(
    0, "{}/.local/lib/python{}.{}/site-packages".format(os.environ.get("HOME"), *sys.version_info)
)
