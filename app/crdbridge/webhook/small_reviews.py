"""The TLS port's HTTP. It answers a small review of one object itself, and hands uvicorn everything else.

That is most of what an apiserver sends, and a task and ASGI's messages would cost as much as converting it.
"""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

AnswerAtOnce = Callable[[bytes], bytes | None]
"""From a request's body to the reply's. None leaves the request to the ASGI application."""

_MOST_BYTES = 16 * 1024
_WAIT_FOR_BODY_SECONDS = 0.02
"""After that, the application keeps the time limits."""
_READ_AHEAD_BYTES = 32 * 1024
"""More than a TLS record, which cannot be read in part. uvloop's own limit is 256 KiB a connection."""
_OTHER_HEADERS = (
    rb"(?:(?:host|user-agent|accept|accept-encoding|content-type|traceparent): [ -~]*\r\n"
    rb"|connection: keep-alive\r\n)*"
)
_HEAD = re.compile(
    rb"POST /convert(?:\?[\w=]*)? HTTP/1\.1\r\n(?i:%bcontent-length: ([0-9]{1,5})\r\n%b)\r\n"
    % (_OTHER_HEADERS, _OTHER_HEADERS)
)
_REPLY = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class SmallReviewsProtocol(HttpToolsProtocol):
    def __init__(self, answer_at_once: AnswerAtOnce, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._answer_at_once = answer_at_once
        self._is_between_requests = True
        self._start = b""
        """Of a small review whose body has not all come."""
        self._waiting: asyncio.TimerHandle | None = None
        self._has_answered = False
        """Since the keep-alive timer was set."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        transport.set_read_buffer_limits(_READ_AHEAD_BYTES, _READ_AHEAD_BYTES - 1)  # type: ignore[attr-defined]
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        is_continued = self._waiting is not None
        if self._waiting:
            self._waiting.cancel()
            data, self._start, self._waiting = self._start + data, b"", None
        is_idle = self._is_between_requests and (self.cycle is None or self.cycle.response_complete)
        head = _HEAD.match(data, 0, 1024) if is_idle and not self.flow.write_paused else None
        if head and (size := int(head[1])) <= _MOST_BYTES:
            missing = head.end() + size - len(data)
            if missing > 0 and not is_continued:
                self._start = data
                self._waiting = self.loop.call_later(_WAIT_FOR_BODY_SECONDS, self._stop_waiting)
                return
            if not missing and (reply := self._answer_at_once(data[head.end() :])):
                self._send(reply)
                return
        super().data_received(data)

    def _send(self, reply: bytes) -> None:
        if self.transport.is_closing():
            return
        self.transport.write(_REPLY % (len(reply), reply))
        self._has_answered = True
        if self.timeout_keep_alive_task is None:
            self.timeout_keep_alive_handler()

    def _stop_waiting(self) -> None:
        data, self._start, self._waiting = self._start, b"", None
        if self in self.connections:
            super().data_received(data)

    def shutdown(self) -> None:
        """uvicorn closes a connection at once, unless it knows of a request under way."""
        if self._waiting:
            self._waiting.cancel()
            self._stop_waiting()
        super().shutdown()

    def on_message_begin(self) -> None:
        self._is_between_requests = False
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_between_requests = True
        super().on_message_complete()

    def timeout_keep_alive_handler(self) -> None:
        """Setting the timer for each review is slow, so an idle connection closes up to one period late."""
        if not (self._has_answered or self._waiting):
            super().timeout_keep_alive_handler()
            return
        self._has_answered = False
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )
