"""Errors whose message is written for the person who will read it."""

import errno
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

KeyPath = Sequence[str | int]


def spell_key(path: KeyPath) -> str:
    """`("models", 0, "name")` becomes `models[0].name`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


class SikaError(Exception):
    """The message is English, and fit for a developer. By `code` and `params` an app can word its own."""

    code = "error"
    params: Mapping[str, str | float] = {}

    def coded(self, code: str, **params: str | float) -> Self:
        """Gives the error a narrower code than that of its class, and the values that belong with it."""
        self.code, self.params = code, {**self.params, **params}
        return self


class RunError(SikaError):
    """Why a run failed. Programs go by `code`, and `details` has a library's or a provider's own words."""

    def __init__(self, message: str, code: str, details: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.details = details


class InvalidInputError(SikaError):
    code = "invalid_input"

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.params = {"field": field}


class TooLargeError(SikaError):
    code = "too_large"


class NotFoundError(SikaError):
    code = "not_found"

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(f"{kind} '{name}' was not found.")
        self.params = {"kind": kind}


class ConflictError(SikaError):
    code = "conflict"


class ForbiddenError(SikaError):
    code = "forbidden"


class LimitError(SikaError):
    """The caller has used up their share of something, for now."""

    code = "limit_reached"

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class AuthError(SikaError):
    """A refusal that a login page tells from others by its `code`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class AuthHandlerError(SikaError):
    """A refusal by an operator's own code, with the HTTP status that it chose."""

    code = "refused_by_handler"

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = dict(headers or {})


class UnavailableError(SikaError):
    """The request is fine, but the server cannot serve it just now."""

    code = "server_unavailable"


class OutageError(UnavailableError):
    """PostgreSQL or Redis is away. A run that this cuts short goes on when it is back."""


class DiskFullError(UnavailableError):
    code = "disk_full"

    def __init__(self, consequence: str = "this was not stored") -> None:
        super().__init__(f"The server's disk is full, so {consequence}.")


def means_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class LostOwnershipError(SikaError):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"Another node has taken over run {run_id}.")


class SetupError(SikaError):
    """Something that the operator has to mend: config, home folder, port."""


class SettingError(SetupError):
    """A bad value at `key` in the config. The loader adds the file and the line."""

    def __init__(self, key: KeyPath, problem: str) -> None:
        super().__init__(f"{spell_key(key)}: {problem}" if key else problem)
        self.key = key
        self.problem = problem


def install_command(extra: str) -> str:
    """Never by the name `sika`, which in a package index may be someone else's."""
    return f"pip install '.[{extra}]' (in Sika's source folder, or with its wheel in place of the dot)"


@contextmanager
def needing_extra(extra: str, feature: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(f"{feature} needs {error.name}. Run: {install_command(extra)}") from error
