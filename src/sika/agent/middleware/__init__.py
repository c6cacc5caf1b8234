"""Wrappers around the agent's model and tool calls: its features, and its defences against faults."""
