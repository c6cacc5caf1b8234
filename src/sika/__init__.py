"""Sika, a self-hosted agent gateway. The public Python names are listed in docs/python.md."""
