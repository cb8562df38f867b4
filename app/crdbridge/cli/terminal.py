"""Standard output and standard error: results arrive whole, and users' text stays text."""

import errno
import io
import re
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from crdbridge_converters.errors import CrdbridgeError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """An object's name or value must not act as an escape sequence."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    """A line on standard error, which leaves standard output to results."""
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def checked_output() -> Iterator[None]:
    """Whatever the block gives to `sys.stdout` is written whole by its end, or CrdbridgeError is raised.

    Under PYTHONUNBUFFERED, Python's own drops the rest of a write that was cut short, and says nothing.
    """
    given: Any = sys.stdout  # None if it is closed.
    if given:
        given.flush()
    raw = _Output(given and getattr(given.buffer, "raw", given.buffer))
    by_line = bool(given and (given.line_buffering or given.write_through))
    output = io.TextIOWrapper(
        io.BufferedWriter(raw), given and given.encoding, "backslashreplace", line_buffering=by_line
    )
    with output, redirect_stdout(output):
        yield


class _Output(io.RawIOBase):
    """Its errors are no OSErrors, which libraries may swallow. Closing it leaves the real stream open."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return bool(self._stream and self._stream.isatty())

    def fileno(self) -> int:
        return int(self._stream.fileno()) if self._stream else super().fileno()

    def write(self, data: Any) -> int:
        try:
            if not self._stream:
                raise OSError(errno.EBADF, "it is closed")
            while (count := self._stream.write(data)) is None:  # A full pipe that does not block.
                select.select([], [self._stream], [])
        except OSError as error:
            raise CrdbridgeError(f"standard output is incomplete: {error.strerror}") from None
        return int(count)
