"""Servers, a scripted model and tools that the tests share."""
