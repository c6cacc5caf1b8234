"""Threads and runs, for any graph."""
