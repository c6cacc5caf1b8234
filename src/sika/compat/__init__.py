"""The private names of libraries that Sika cannot do without, in one module for each library.

Each has a contract test, and `pyproject.toml` bounds the library's version, so an upgrade fails in the tests.
"""
