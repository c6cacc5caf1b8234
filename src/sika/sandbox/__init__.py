"""Runs the agent's commands and code. `guest` holds the programs that run inside, and is never imported."""
