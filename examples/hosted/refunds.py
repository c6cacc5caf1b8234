"""A graph for Sika to host. It needs no model.

Usage: sika serve --graphs examples/hosted/langgraph.json
Then, in a second terminal: SIKA_TOKEN=... python examples/hosted/client.py
"""

from dataclasses import dataclass

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

NEEDS_APPROVAL_ABOVE = 100


@dataclass
class Refund:
    amount: int
    status: str = "new"


def decide(refund: Refund) -> dict[str, str]:
    is_allowed = refund.amount <= NEEDS_APPROVAL_ABOVE or interrupt(f"Refund {refund.amount}?") == "yes"
    return {"status": "paid" if is_allowed else "refused"}


graph = StateGraph(Refund).add_node(decide).add_edge(START, "decide")
