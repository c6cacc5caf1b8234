"""Turns a document's bytes into Markdown.

The readers run in a child process, which `converter` starts. The server never calls them itself.
"""
