"""Progress on standard error, as plain lines, which suit a terminal and a cron job's mail alike."""

import time

import typer

from sika.config.section import MIB

_SECONDS_BETWEEN_LINES = 2


class ProgressLines:
    def __init__(self) -> None:
        self._stage = ""
        self._shown_at = 0.0
        self._is_finished = False

    def progress(self, stage: str, done: int, total: int | None = None) -> None:
        is_due = time.monotonic() - self._shown_at > _SECONDS_BETWEEN_LINES
        if stage != self._stage or is_due or (done == total and not self._is_finished):
            self._stage, self._shown_at, self._is_finished = stage, time.monotonic(), done == total
            share = f" of {total / MIB:.1f} MiB ({done / total:.0%})" if total else " MiB"
            self.remark(f"{stage}: {done / MIB:.1f}{share}")

    def remark(self, text: str) -> None:
        typer.echo(text, err=True)
