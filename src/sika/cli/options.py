"""Options that every command takes."""

from pathlib import Path
from typing import Annotated

import typer

Home = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where data is stored. Default: $SIKA_HOME, else ./.sika")
]
Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Default: ./config.yaml, else config.yaml in the home folder"),
]
