"""Wrappers around the agent's model and tool calls."""
