"""Hides the secrets in a server's entry, and puts them back when the entry returns."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from sika.errors import KeyPath, SettingError
from sika.extensions.mcp.variables import REFERENCE

MASK = "***"

_SHORTEST_SECRET = 6
_SECRET_WORD = r"(?:key|token|secret|password|passwd|authorization|credentials?)"
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORD}|^env|^headers?|^--header)$", re.IGNORECASE)
_SECRET_PART = re.compile(
    rf"""( :// (?=[^/\s]{{1,999}}@) ) ( [^/\s]+ (?=@) )
       | ( [?&] [\w.-]+ = ) ( [^&\#\s]+ )
       | ( {_SECRET_WORD} "? [=:] \s* ) ( \S.* )""",
    re.IGNORECASE | re.VERBOSE,
)


def masked(value: Any) -> Any:
    """A reference to a variable gives nothing away, so it stays."""
    return _replacing(value, lambda secret: secret if _is_reference(secret) else MASK)


def secrets_in(value: Any) -> set[str]:
    found: set[str] = set()

    def note(secret: Any) -> Any:
        # A server may quote the token alone, without its `Bearer`.
        found.update((str(secret), str(secret).rpartition(" ")[2]))
        return secret

    _replacing(value, note)
    return found


def redacted(message: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, MASK)
    return message


def unmasked(given: Any, stored: Any, shown: Any, key: KeyPath) -> Any:
    """`given`, with the `stored` value wherever it repeats the mask that was `shown`."""
    if given == shown:
        return stored
    if isinstance(given, dict):
        stored, shown = (stored, shown) if isinstance(stored, dict) else ({}, {})
        return {
            name: unmasked(item, stored.get(name), shown.get(name), (*key, name))
            for name, item in given.items()
        }
    if isinstance(given, list):
        stored, shown = (stored, shown) if isinstance(stored, list) else ([], [])
        # An argument may have moved, so it is known by its form, and a bare mask by the option before it.
        known = list(zip(_identities(shown), stored, strict=True))
        restored = []
        for index, (identity, item) in enumerate(zip(_identities(given), given, strict=True)):
            match = next((pair for pair in known if pair[0] == identity), None)
            if match:
                known.remove(match)
            restored.append(match[1] if match else unmasked(item, None, None, (*key, index)))
        return restored
    if isinstance(given, str) and MASK in given:
        raise SettingError(key, f"no stored secret fits this {MASK}; give the value in full")
    return given


def _identities(items: list[Any]) -> list[tuple[Any, Any]]:
    return [
        (before if item == MASK else None, item) for before, item in zip([None, *items], items, strict=False)
    ]


def _replacing(value: Any, hide: Callable[[Any], Any], is_secret: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            name: _replacing(item, hide, is_secret or bool(_SECRET_NAME.search(name)))
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [
            _replacing(item, hide, is_secret or _is_secret_option(before))
            for before, item in zip([None, *value], value, strict=False)
        ]
    if value is None or value == "":
        return value
    if is_secret:
        return hide(value)

    def hide_part(found: re.Match[str]) -> str:
        start, secret = filter(None, found.groups())
        return f"{start}{hide(secret)}"

    return _SECRET_PART.sub(hide_part, value) if isinstance(value, str) else value


def _is_secret_option(argument: Any) -> bool:
    return isinstance(argument, str) and argument.startswith("-") and bool(_SECRET_NAME.search(argument))


def _is_reference(value: Any) -> bool:
    found = isinstance(value, str) and REFERENCE.fullmatch(value.removeprefix("Bearer "))
    return bool(found and not found["default"])
