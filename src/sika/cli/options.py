"""Options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

Home = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where data is stored. Default: $SIKA_HOME, else ./.sika")
]
Graphs = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A langgraph.json, whose graphs are hosted too.")
]
Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Default: ./config.yaml, else config.yaml in the home folder"),
]
