"""`sika doctor`."""

import asyncio
import logging
import textwrap
from typing import Annotated

import typer

from sika.cli.options import Config, Graphs, Home
from sika.config.locations import Locations

_COLORS = {"ok": "green", "warn": "yellow", "FAIL": "red"}

_Conversation = Annotated[
    bool,
    typer.Option("--conversation", help="Also hold a short conversation with each model. It costs tokens."),
]


def doctor(
    home: Home = None, config: Config = None, graphs: Graphs = None, conversation: _Conversation = False
) -> None:
    """Check the config, models, database, sandbox, MCP servers, skills and graphs, and say what to mend."""
    # Imported here, so that the other commands start quickly.
    from sika.cli.checks import run_checks

    # The findings say all that the log would.
    logging.disable()
    findings = asyncio.run(run_checks(Locations.find(home, config), graphs, with_conversation=conversation))
    for finding in findings:
        verdict = typer.style(finding.verdict.ljust(4), fg=_COLORS[finding.verdict])
        first, _, rest = finding.detail.partition("\n")
        typer.echo(f"{verdict}  {finding.subject}: {first}")
        if more := "\n".join(filter(None, [rest, finding.remedy])):
            typer.echo(textwrap.indent(more, " " * 6))
    failures = sum(finding.verdict == "FAIL" for finding in findings)
    typer.echo(f"\n{failures} to mend." if failures else "\nNothing has to be mended.")
    raise typer.Exit(1 if failures else 0)
