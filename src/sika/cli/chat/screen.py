"""All output. What is final is printed once, and only the lines below it are redrawn."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from sika.cli.chat.markdown import MarkdownStream, Piece, rendered
from sika.cli.chat.terminal import without_echo
from sika.cli.chat.text import one_line, printable

_FRAME_SECONDS = 0.08


class _Console(Console):
    def __init__(self, file: TextIO) -> None:
        super().__init__(file=file, force_terminal=file.isatty(), markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        """Goes on in silence where Rich would exit. The answer may still have a reader."""
        self.quiet = True


class Screen:
    """Streams replies to standard output if that is a terminal. Everything else goes to standard error."""

    def __init__(self, *, is_interactive: bool) -> None:
        self.streams = sys.stdout.isatty()
        self.activity = ""  # stands beside the spinner
        self._is_interactive = is_interactive
        self._main = _Console(sys.stdout if self.streams else sys.stderr)
        # Lines for one terminal have to pass through one console, or its live area would cover them.
        self._notes = self._main if is_interactive or sys.stderr.isatty() else _Console(sys.stderr)
        self._reply = MarkdownStream()
        self._has_printed_reply = False
        self._open_lines: list[Text] | None = None
        self._live_area = Group()
        self._spinner = Spinner("dots", style="cyan")
        self._last_kind = ""

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Shows a spinner, and above it the reply as it grows."""

        async def animate() -> None:
            while True:
                self._print_final()
                self._draw()
                live.refresh()
                await asyncio.sleep(_FRAME_SECONDS)

        self.activity = ""
        live = Live(
            self._live_area,
            console=self._main,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        with without_echo() if self._is_interactive else nullcontext(), live:
            animation = asyncio.create_task(animate())
            try:
                yield
            finally:
                animation.cancel()
                self.end_reply()

    def add_to_reply(self, text: str) -> None:
        if self.streams and text:
            self._reply.add(text)
            self._open_lines, self.activity = None, ""

    def end_reply(self) -> None:
        rest = self._reply.open_end
        self._drop_reply()
        self._print_markdown(rest, self._main)

    def withdraw_reply(self, *, has_ended: bool = False) -> None:
        """Erases the open end of the reply, and disowns what is printed for good."""
        has_printed = self._has_printed_reply or (has_ended and self.streams)
        self._drop_reply()
        if has_printed:
            self.note("The reply above was withdrawn.", "yellow")

    def markdown(self, source: str) -> None:
        """Prints Markdown that is not the answer."""
        self._print_markdown(Piece(source), self._notes)

    def note(self, text: str, style: str = "dim") -> None:
        """Prints text that the terminal wraps itself, so that a command in it can be copied."""
        self._separate("note", self._notes)
        self._notes.print(Text(printable(text), style), soft_wrap=True)

    def heading(self, text: str, style: str) -> None:
        """Prints a note that is set off from any note before it."""
        self._last_kind = self._last_kind and "other"
        self.note(text, style)

    def error(self, text: str) -> None:
        self.note(text if self._is_interactive else f"sika: {text}", "red")

    def step(self, sign: str, style: str, name: str, detail: str) -> None:
        self._separate("step", self._notes)
        line = Text.assemble((f"{sign} ", style), one_line(name), " ", (one_line(detail), "dim"))
        line.truncate(self._notes.width, overflow="ellipsis")
        line.rstrip()
        self._notes.print(line, soft_wrap=True)

    def gap(self) -> None:
        """Leaves a blank line before a prompt, and one after it."""
        self._separate("", self._notes)
        self._last_kind = "prompt"

    def _drop_reply(self) -> None:
        self._reply, self._has_printed_reply, self._open_lines = MarkdownStream(), False, []
        self._draw()

    def _print_final(self) -> None:
        if self._open_lines is None:
            pieces = list(self._reply.take_final())
            self._open_lines = rendered(self._main, self._reply.open_end.source)
            self._draw()
            for piece in pieces:
                self._print_markdown(piece, self._main)
                self._has_printed_reply = True

    def _print_markdown(self, piece: Piece, console: Console) -> None:
        if piece.source.strip() and (lines := rendered(console, piece.source)):
            with console:
                if not piece.is_continuation:
                    self._separate("", console)
                console.print(Text("\n").join(lines), soft_wrap=True)
            self._last_kind = "markdown"

    def _separate(self, kind: str, console: Console) -> None:
        """Puts a blank line between things of different kinds, on a terminal."""
        if self._last_kind not in ("", kind) and (console.is_terminal or not kind):
            console.print()
        self._last_kind = kind

    def _draw(self) -> None:
        """Fills the live area. It stays lower than the screen, since what scrolls off cannot be erased."""
        activity = Text(one_line(self.activity), "dim")
        activity.truncate(self._main.width - 3, overflow="ellipsis")
        self._spinner.text = activity
        lines = (self._open_lines or [])[-max(1, self._main.height - 4) :]
        gap = [Text()] if lines and self._last_kind and not self._reply.open_end.is_continuation else []
        # Changed in place: with each print, Rich draws what the last refresh gave it.
        self._live_area.renderables[:] = [*gap, *lines, self._spinner]
