"""Chat platforms: one conversation flow, and an adapter for each."""
