"""A thread's files."""
