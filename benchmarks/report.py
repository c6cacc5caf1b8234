"""Tables and a chart. A ratio is the median of each round's own, since a machine's speed drifts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from workloads import Figures

Round = dict[str, Figures]

PEER = "aegra"


@dataclass(frozen=True)
class Target:
    label: str
    bound: float
    ours: str
    theirs: str | None = None  # if the peer is given less to do
    more_is_better: bool = False
    against: str = PEER

    def cost(self, ratio: float) -> float:
        return 1 / ratio if self.more_is_better else ratio


_DELAY = "{} chats: p99 token delay, ms".format
_FIRST_TOKEN = "first token at turn {:,}, ms".format
_BESIDE = "first token beside {}, ms".format
_own = partial(Target, against="sika")

TARGETS = (
    Target("first token", 0.35, "first token, ms"),
    Target("turns a second", 3, "turns a second", more_is_better=True),
    Target("CPU a token", 0.07, "CPU a token, µs"),
    Target("p99 token delay, 100 chats", 0.15, _DELAY(100)),
    Target("p99 token delay, 200 chats to Aegra's 25", 1, _DELAY(200), _DELAY(25)),
    Target("stored for 100 turns", 0.1, "stored for 100 turns, kB"),
    Target("first token, turn 1,000 to Aegra's turn 100", 1, _FIRST_TOKEN(1000), _FIRST_TOKEN(100)),
    Target("idle memory", 0.5, "idle memory, MB"),
    *(
        Target(f"CPU a step of {count}, {mode}", 0.33, f"CPU a step of {count}, {mode}, ms")
        for count in (30, 300)
        for mode in ("messages-tuple", "values")
    ),
    _own(
        "first token at turn 1,000, to turn 1",
        1.5,
        _FIRST_TOKEN(1000),
        "first token at turn 1, right after turn 1,000, ms",
    ),
    _own("stored for 1,000 turns, to 100", 11, "stored for 1,000 turns, kB", "stored for 100 turns, kB"),
    _own(
        "stored for 300 steps, to their content", 1.5, "stored for 300 steps, kB", "content of 300 steps, kB"
    ),
    *(
        _own(f"first token beside {work}, to an idle server", 2, _BESIDE(work), _BESIDE("nothing"))
        for work in ("a long run", "its history", "stalled readers", "idle streams")
    ),
)


def figures_table(rounds: Sequence[Round]) -> str:
    names = [*rounds[0]]
    figures = dict.fromkeys(figure for name in names for figure in rounds[0][name])
    return _table(
        ["", *names], [[figure, *(_cell(rounds, name, figure) for name in names)] for figure in figures]
    )


def targets_table(rounds: Sequence[Round]) -> str:
    rows = [
        [
            target.label,
            f"{median(ratios):.3g}",
            f"{min(ratios):.3g} to {max(ratios):.3g}",
            f"at {'least' if target.more_is_better else 'most'} {target.bound}",
            "yes" if target.cost(median(ratios)) <= target.cost(target.bound) else "no",
        ]
        for target, ratios in _measured(rounds)
    ]
    return (
        _table(["Sika, to Aegra unless it says otherwise", "Median", "Rounds", "Target", "Met"], rows)
        if rows
        else ""
    )


def draw(rounds: Sequence[Round], path: Path) -> None:
    """Of the targets where both servers do the same work."""
    from matplotlib import pyplot

    shown = [(target, median(ratios)) for target, ratios in _measured(rounds) if not target.theirs][::-1]
    labels = ["time a turn, 8 clients" if target.more_is_better else target.label for target, _ in shown]
    figure, axes = pyplot.subplots(figsize=(8, 4), layout="constrained")
    axes.barh(labels, 1, color="#dddddd", label="Aegra")
    bars = axes.barh(labels, [target.cost(ratio) for target, ratio in shown], color="#1f6f5c", label="Sika")
    axes.bar_label(bars, fmt="%.2f", padding=4)
    axes.set(xlabel="Sika's cost as a share of Aegra's (less is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=120, metadata={"Software": None})


def _measured(rounds: Sequence[Round]) -> Iterator[tuple[Target, list[float]]]:
    for target in TARGETS:
        if ratios := _ratios(rounds, "sika", target.ours, target.theirs or target.ours, target.against):
            yield target, ratios


def _ratios(rounds: Sequence[Round], name: str, ours: str, theirs: str, against: str = PEER) -> list[float]:
    is_measured = ours in rounds[0].get(name, {}) and theirs in rounds[0].get(against, {})
    return [each[name][ours] / each[against][theirs] for each in rounds] if is_measured else []


def _cell(rounds: Sequence[Round], name: str, figure: str) -> str:
    if figure not in rounds[0][name]:
        return ""
    value, ratios = median(each[name][figure] for each in rounds), _ratios(rounds, name, figure, figure)
    text = f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
    return f"{text} ({median(ratios):.2g}x)" if ratios and name != PEER else text


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
