"""Structured logs: one JSON object a line, or `key=value` text for a terminal."""

import json
import logging
import threading
import traceback
from datetime import UTC, datetime

_logger = logging.getLogger("crdbridge")


def info(message: str, **fields: object) -> None:
    _logger.info(message, extra={"fields": fields})


def warning(message: str, **fields: object) -> None:
    _logger.warning(message, extra={"fields": fields})


def crash(message: str) -> None:
    """A fault of crdbridge's own, with its traceback."""
    _logger.exception(message)


def _traceback_without_text(error: BaseException | None) -> str:
    """The type and the lines of an exception and of its causes. Its text may hold an object's value."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.insert(0, error)
        error = (
            error.exceptions[0]
            if isinstance(error, BaseExceptionGroup)
            else error.__cause__ or error.__context__
        )
    parts = ("".join(traceback.format_tb(each.__traceback__)) + type(each).__name__ for each in chain)
    return "\nwhich led to\n".join(parts)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = dict(getattr(record, "fields", {}))
        if record.name == "asyncio":
            message = message.partition("\n")[0]  # The other lines quote the exception.
        if record.exc_info:
            fields["traceback"] = _traceback_without_text(record.exc_info[1])
        if self._as_json:
            return json.dumps({"time": time, "level": level, "message": message, **fields}, default=str)
        pairs = (f"{key}={json.dumps(value, default=str)}" for key, value in fields.items())
        return " ".join((time[11:19], level, json.dumps(message)[1:-1], *pairs))


def configure(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    threading.excepthook = lambda failed: _logger.error("a thread has failed", exc_info=failed.exc_value)
    _logger.setLevel(logging.INFO)
