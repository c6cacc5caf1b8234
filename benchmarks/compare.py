"""Gives several servers the same work, in turn, and prints a table of medians: `make bench`."""

import argparse
import asyncio
import logging
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from statistics import median

import servers
from client import Client
from workloads import WORKLOADS, Figures, idle

Round = dict[str, Figures]

_PEER = "aegra"


async def measure(server: servers.Running, workloads: Sequence[str]) -> Figures:
    async with Client.open(server) as client:
        figures = await idle(client)
        for name in workloads:
            figures |= await WORKLOADS[name](client)
    return figures


def play_round(names: Sequence[str], workloads: Sequence[str], model_url: str) -> Round:
    results = {}
    for name in names:
        with ExitStack() as ending:
            results[name] = asyncio.run(measure(servers.STARTERS[name](ending, model_url), workloads))
        print(name, {figure: round(value, 1) for figure, value in results[name].items()}, file=sys.stderr)
    return results


def cell(rounds: Sequence[Round], name: str, figure: str) -> str:
    """The ratio is the median of each round's own, since a machine's speed drifts."""
    text = f"{median(each[name][figure] for each in rounds):,.0f}"
    if name != _PEER and _PEER in rounds[0]:
        text += f" ({median(each[name][figure] / each[_PEER][figure] for each in rounds):.2g}x)"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", nargs="+", choices=servers.STARTERS, default=["sika", _PEER, "relay"])
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=["turns", "flood", "crowd-100", "long-100"]
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with ExitStack() as ending:
        model_url = servers.model(ending)
        rounds = [play_round(options.servers, options.workloads, model_url) for _ in range(options.rounds)]
    print("| |", " | ".join(options.servers), "|\n|---|" + "---|" * len(options.servers))
    for figure in rounds[0][options.servers[0]]:
        print("|", " | ".join([figure, *(cell(rounds, name, figure) for name in options.servers)]), "|")


if __name__ == "__main__":
    main()
