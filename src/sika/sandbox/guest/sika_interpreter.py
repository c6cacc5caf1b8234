"""Runs code in IPython, the core of Jupyter's Python kernel, and saves what it displays as files.

Standard input brings a line with an end mark and a length, and then that many bytes of code. The mark is
printed when the code is done, with a 1 after it if the code raised an exception, or else a 0.
Jupyter's own protocol needs sockets, which not every container can share.
"""

from __future__ import annotations

import base64
import importlib
import io
import os
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.inputtransformer2 import PromptStripper
from IPython.core.interactiveshell import InteractiveShell
from sitecustomize import after_import
from traitlets.config import Config

_CHARTS = Path.cwd().with_name("outputs") / "charts"
_IMAGE_TYPES = {"image/png": "png", "image/jpeg": "jpg", "image/svg+xml": "svg"}


def _save_chart(extension: str, content: bytes) -> None:
    _CHARTS.mkdir(parents=True, exist_ok=True)
    path = next(p for n in count(1) if not (p := _CHARTS / f"chart-{n}.{extension}").exists())
    path.write_bytes(content)
    print(f"[Chart saved as {path}]")


def _show(data: dict[str, Any]) -> None:
    for media_type, extension in _IMAGE_TYPES.items():
        if image := data.get(media_type):
            if isinstance(image, str):
                image = image.encode() if extension == "svg" else base64.b64decode(image)
            _save_chart(extension, image)
            return
    print(data.get("text/plain", ""))


class _Publisher(DisplayPublisher):
    def publish(self, data: dict[str, Any], *_: Any, **__: Any) -> None:
        _show(data)


class _LastValue(DisplayHook):
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: Any = None) -> None:
        _show(format_dict)


class _Shell(InteractiveShell):
    system = InteractiveShell.system_raw  # `!command` needs no terminal

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str | None, str]:
        """Accept `%matplotlib inline`, which asks for what happens anyway."""
        return gui, "agg"

    def ask_exit(self) -> None:
        raise SystemExit


def _save_open_figures(*_: Any, **__: Any) -> None:
    """Save and close matplotlib's figures. One that the code has saved itself needs no second file."""
    if not (pyplot := sys.modules.get("matplotlib.pyplot")):
        return
    for number in pyplot.get_fignums():
        pyplot.close(figure := pyplot.figure(number))
        if figure.axes and not hasattr(figure, "was_saved"):
            figure.savefig(image := io.BytesIO(), format="png")
            _save_chart("png", image.getvalue())


def _adjust_pyplot(pyplot: Any) -> None:
    save = pyplot.Figure.savefig

    def savefig(figure: Any, *arguments: Any, **options: Any) -> None:
        save(figure, *arguments, **options)
        figure.was_saved = True

    pyplot.Figure.savefig, pyplot.show = savefig, _save_open_figures


def _adjust_plotly(plotly_io: Any) -> None:
    """Save a figure that is shown as a page, unless the code has just saved it itself."""
    write, saved = plotly_io.write_html, [None]

    def write_html(figure: Any, *arguments: Any, **options: Any) -> None:
        write(figure, *arguments, **options)
        saved[0] = figure

    def show(figure: Any, *_: Any, **__: Any) -> None:
        if figure is not saved[0]:
            _save_chart("html", plotly_io.to_html(figure).encode())

    plotly_io.write_html, plotly_io.show = write_html, show


def _adjust_pandas(pandas: Any) -> None:
    """Print whole rows. With no terminal, pandas would leave out the middle columns."""
    pandas.options.display.max_columns, pandas.options.display.width = 40, 200


def main() -> None:
    # The code and its child processes get an empty input, so that none waits for more.
    requests, marks = os.fdopen(os.dup(0), "rb"), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.path[0] = ""  # Modules are looked for in the working folder, as in any interactive Python.
    after_import("matplotlib.pyplot", _adjust_pyplot)
    after_import("plotly.io", _adjust_plotly)
    after_import("pandas", _adjust_pandas)
    config = Config()
    config.HistoryManager.enabled = False
    config.DisplayFormatter.active_types = ["text/plain", *_IMAGE_TYPES]
    config.InteractiveShell.update(colors="nocolor", xmode="Plain", cache_size=0, separate_in="")
    shell = _Shell.instance(config=config, display_pub_class=_Publisher, displayhook_class=_LastValue)
    # These would tidy pasted prompts away, also inside strings.
    tidying = shell.input_transformer_manager.cleanup_transforms
    tidying[:] = [step for step in tidying if not isinstance(step, PromptStripper)]
    shell.events.register("post_run_cell", _save_open_figures)
    for line in requests:
        mark, length = line.split()
        importlib.invalidate_caches()  # A command may have installed a package.
        result = shell.run_cell(requests.read(int(length)).decode(), store_history=True)
        for stream in (sys.stdout, sys.stderr):  # The code may have put its own in their place.
            with suppress(Exception):
                stream.flush()
        os.write(marks, mark + (b"0" if result.success else b"1"))


if __name__ == "__main__":
    main()
