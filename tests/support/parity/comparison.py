"""Finds where two servers' answers differ."""

import re
from collections import namedtuple

ABSENT = "(absent)"
# What is new on every run. A message's id has a prefix that says what made it, which is no part of the API.
_VARYING = {
    r"(lc_run--)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{32}\b": "ID",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(\+00:00|Z)": "TIME",
}

Mismatch = namedtuple("Mismatch", "path sika dev")


def steady(value):
    """Replaces ids and times with a word."""
    if isinstance(value, dict):
        return {steady(key): steady(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(steady, value)]
    if isinstance(value, str):
        for pattern, word in _VARYING.items():
            value = re.sub(pattern, word, value)
    return value


def mismatches(sika, dev, path):
    """Yields the smallest parts that differ. Lists of different lengths differ as a whole."""
    if isinstance(sika, dict) and isinstance(dev, dict):
        for key in sika | dev:
            yield from mismatches(sika.get(key, ABSENT), dev.get(key, ABSENT), f"{path}/{key}")
    elif isinstance(sika, list) and isinstance(dev, list) and len(sika) == len(dev):
        for index, pair in enumerate(zip(sika, dev, strict=True)):
            yield from mismatches(*pair, f"{path}/{index}")
    elif sika != dev:
        yield Mismatch(path, sika, dev)
