"""Runs, from admission to their final status."""
