"""Recognises the requests that a link to a chat leads to. The id in their path may be all that opens it."""

import re

from starlette.types import Scope

from sika.services.shares import LOGGED_ID_CHARS

_READING = re.compile(
    r"GET /api/shares/([\w-]{1,64})(?:/(?:artifacts|previews)/.*)?"
    r"|POST /api/shares/([\w-]{1,64})/previews/frame/.*",
    re.ASCII,
)
_ID_IN_PATH = re.compile(rf"^((?:/api(?:/langgraph)?/shares|/share)/[^/]{{{LOGGED_ID_CHARS}}})[^/]+")


def id_being_read(scope: Scope) -> str | None:
    """Gives the id of the link that a request only reads, if it is such a request."""
    found = _READING.fullmatch(f"{scope.get('method')} {scope['path']}")
    return found and (found[1] or found[2])


def has_id(path: str) -> bool:
    return bool(_ID_IN_PATH.match(path))


def for_log(path: str) -> str:
    """Cuts a link's id short, so that whoever reads the log cannot open it."""
    return _ID_IN_PATH.sub(r"\1", path)
