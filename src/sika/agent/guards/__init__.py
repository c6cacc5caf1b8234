"""Middleware that keeps a run going when a model or a tool misbehaves."""
