"""Outgoing requests to addresses that a user or a model chose."""
