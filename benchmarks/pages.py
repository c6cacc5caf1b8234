"""The one tool that every server's agent can call."""

import random

PAGE_BYTES = 7500


async def read_page(order: str) -> str:
    """Read the next page."""
    return f"{order}\n{random.Random(order).randbytes(PAGE_BYTES // 2).hex(' ', 2)}"[:PAGE_BYTES]
