"""LangGraph's own savers, with what a server needs on top: batching, compression, undo, copy and prune."""

from sika.storage.checkpoints.saver import Checkpointer
from sika.storage.checkpoints.tables import RestorePoint

__all__ = ["Checkpointer", "RestorePoint"]
