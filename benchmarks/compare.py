"""Gives several servers the same work, in turn, and prints a table of medians: `make bench`."""

import argparse
import asyncio
import logging
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import report
import servers
from client import Client
from report import PEER, Round
from workloads import WORKLOADS, Figures, idle

_USUAL = ("turns", "flood", "crowd-25", "crowd-100", "crowd-200", "long-100", "long-1000")
# These are set against the peer's smaller ones. What it stores grows with the square of a thread's length.
_NOT_FOR_THE_PEER = ("crowd-200", "long-1000", "many-threads")


async def measure(server: servers.Running, workloads: Sequence[str]) -> Figures:
    async with Client.open(server) as client:
        figures = await idle(client)
        for name in workloads:
            figures |= await WORKLOADS[name](client)
    return figures


def play_round(names: Sequence[str], workloads: Sequence[str], model_url: str) -> Round:
    results = {}
    for name in names:
        given = [each for each in workloads if name != PEER or each not in _NOT_FOR_THE_PEER]
        with ExitStack() as ending:
            results[name] = asyncio.run(measure(servers.STARTERS[name](ending, model_url), given))
        print(name, {figure: round(value, 1) for figure, value in results[name].items()}, file=sys.stderr)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", nargs="+", choices=servers.STARTERS, default=["sika", PEER, "relay"])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=_USUAL)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="a PNG file to draw the ratios in")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with ExitStack() as ending:
        model_url = servers.model(ending)
        rounds = [play_round(options.servers, options.workloads, model_url) for _ in range(options.rounds)]
    print(report.figures_table(rounds), report.targets_table(rounds), sep="\n\n")
    if options.chart:
        report.draw(rounds, options.chart)


if __name__ == "__main__":
    main()
