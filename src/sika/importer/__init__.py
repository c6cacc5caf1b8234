"""`sika import deerflow`: copies a DeerFlow home into a Sika home. It has a process to itself, and blocks."""
