"""Threads: their state, their transcript, and copying, pruning and deleting them."""
