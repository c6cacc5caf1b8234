"""Gives several servers the same work, in turn, and prints a table of medians: `make bench`."""

import argparse
import asyncio
import logging
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from statistics import median

import report
import servers
from client import Client
from report import PEER, Round
from workloads import WORKLOADS

_USUAL = (
    "turns",
    "flood",
    "long-100",
    "long-1000",
    "steps-30",
    "steps-300",
    "heavy",
    "crowd-25",
    "crowd-100",
    "crowd-200",
)
# These are set against the peer's smaller ones. What it stores grows with the square of a thread's length.
_NOT_FOR_THE_PEER = ("crowd-200", "long-1000", "many-threads")
# The machine's speed changes within seconds, so the servers take several turns each at the short workloads.
_PASSES = {"turns": 7, "flood": 3, "steps-30": 3}


async def measure(running: Mapping[str, servers.Running], workloads: Sequence[str]) -> Round:
    samples: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in running}
    async with AsyncExitStack() as ending:
        clients = {name: await ending.enter_async_context(Client.open(running[name])) for name in running}
        for workload in ("idle", *workloads):
            names = [name for name in running if name != PEER or workload not in _NOT_FOR_THE_PEER]
            if workload.startswith("steps"):
                names = [name for name in names if name != "relay"]  # It calls no tools.
            elif workload == "heavy":
                names = [name for name in names if running[name].other_token]
            for name in names * _PASSES.get(workload, 1):
                for client in clients.values():
                    await client.settle()  # What one workload leaves to do must not count toward the next.
                for figure, value in (await WORKLOADS[workload](clients[name])).items():
                    samples[name][figure].append(value)
    return {name: {figure: median(each) for figure, each in samples[name].items()} for name in running}


def play_round(names: Sequence[str], workloads: Sequence[str], model_url: str) -> Round:
    with ExitStack() as ending:
        running = {name: servers.STARTERS[name](ending, model_url) for name in names}
        results = asyncio.run(measure(running, workloads))
    for name, figures in results.items():
        print(name, {figure: round(value, 1) for figure, value in figures.items()}, file=sys.stderr)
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
