"""Log lines, as text or JSON, each with the ids of the request or the run that wrote it."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from logging.handlers import BufferingHandler
from types import MappingProxyType

from opentelemetry import trace

from sika.config.settings import LogFormat

current_ids: ContextVar[Mapping[str, str]] = ContextVar("sika_log_ids", default=MappingProxyType({}))

_activity = logging.getLogger("sika.activity")
_MAX_HELD_LINES = 1000


def log_event(event: str, **fields: object) -> None:
    """Logs a line about ordinary work, with `fields` as its keys. Only a JSON log has such lines."""
    _activity.info(event, extra={"sika_fields": fields})


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        ids = "".join(f" {name}={value}" for name, value in current_ids.get().items())
        return f"{self.formatTime(record)} {record.levelname}{ids} {record.name}: {record.message}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
            **current_ids.get(),
            **getattr(record, "sika_fields", {}),
        }
        if (span := trace.get_current_span().get_span_context()).trace_flags.sampled:
            line["trace_id"] = trace.format_trace_id(span.trace_id)
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        # All in ASCII, so that nothing in a user's text can end the line or fail to encode.
        return json.dumps(line, default=str)


def set_up(log_format: LogFormat) -> None:
    """Sends the log to standard error. A program that embeds Sika and has log handlers keeps its own."""
    as_json, handler = log_format == "json", logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if as_json else _TextFormatter())
    logging.basicConfig(handlers=[handler])
    _activity.setLevel(logging.NOTSET if as_json else logging.WARNING)
    if as_json:
        logging.captureWarnings(True)
        uvicorn = logging.getLogger("uvicorn")
        uvicorn.handlers, uvicorn.propagate = [], True


@contextmanager
def buffered() -> Iterator[None]:
    """Buffers log lines until the block ends: loading the config logs, yet the config sets the format."""
    logger, held = logging.getLogger("sika"), BufferingHandler(_MAX_HELD_LINES)
    logger.addHandler(held)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(held)
        logger.propagate = True
        for record in held.buffer:
            logger.handle(record)
