"""A private name of LangGraph's checkpoints. It stands apart, since `storage` must not import the graphs."""

from langgraph.checkpoint.serde.types import _DeltaSnapshot as DeltaSnapshot

__all__ = ["DeltaSnapshot"]
