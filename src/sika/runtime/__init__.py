"""Executes any graph: threads, runs and their streams. It trusts its caller to have authorized."""
