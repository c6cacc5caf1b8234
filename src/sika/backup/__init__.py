"""Copies a live SQLite home into one archive, and back."""
