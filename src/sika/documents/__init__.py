"""Turns a document's bytes into Markdown.

The server imports only `converter`, `pages`, `text` and `ocr.is_installed`. The readers run in a child.
"""
