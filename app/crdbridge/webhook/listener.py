"""Serving an ASGI application on one port, with uvicorn, and limiting what its connections hold.

This is the only file that touches the inside of uvicorn.
"""

import asyncio
import ctypes
import gc
import math
import platform
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from time import monotonic
from typing import Any

import httptools
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from crdbridge import logs
from crdbridge_converters.errors import CrdbridgeError

AnswerAtOnce = Callable[[bytes], bytes | None]
"""From the body of `POST /convert` to that of a 200 reply. None leaves it to the ASGI application."""

# An apiserver runs 600 requests at a time. Both ports together stay under the usual limit of 1,024 files.
_MOST_TLS_CONNECTIONS, _MOST_PLAIN_CONNECTIONS = 600, 100
_MOST_DISMISSED = 100
"""Connections beyond those, which were told to try again and have not closed yet."""
_DROP_AFTER_SECONDS = 1
"""The apiserver does not retry on a dropped connection, so one that may only be slow is left alone."""
_CHECK_SECONDS = 0.1
_TIDY_SECONDS = 1
_TRIM_AFTER_CLOSED, _COLLECT_AFTER_CLOSED = 20, 100
"""Trimming more often would slow large reviews, which reuse the memory. Collecting pauses every review."""
_SHUTDOWN_SECONDS = 10
_IDLE_SECONDS = 120
"""The apiserver closes idle connections after 90 s. Closing first would race with its next request."""
_STALL_SECONDS = 10
"""For a handshake, a request's head, or a reply that is not read. Go gives up on a handshake then too."""
_DISMISSED_SECONDS = 2
_MOST_HEAD_BYTES, _MOST_HEADERS, _MOST_PIPELINED = 16 * 1024, 100, 16
_REVIEW_STARTS = (b"POST /convert?", b"POST /convert ")
_MOST_HELD_BYTES = 16 * 1024
_BUFFER_BYTES = 32 * 1024
"""More than a TLS record, which cannot be read in part. uvloop's own limits are 256 and 512 KiB."""
_OK = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
_LAST_REPLY = b"HTTP/1.1 %b\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
_TRY_AGAIN = _LAST_REPLY % b"503 Service Unavailable\r\nretry-after: 1"
_HEAD_TOO_LONG = _LAST_REPLY % b"431 Request Header Fields Too Large"


class _HeldRequest:
    """Parses a review ahead of uvicorn. Its parser raises for all that is not one plain HTTP/1.1 request."""

    def __init__(self) -> None:
        self.received = self.body = b""
        self.is_whole = False
        self.parser = httptools.HttpRequestParser(self)

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise ValueError("a second request")

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        if self.parser.get_http_version() != "1.1" or not self.parser.should_keep_alive():
            raise ValueError("the reply needs other headers")
        self.is_whole = True

    def clear(self) -> None:
        self.received, self.body, self.is_whole = b"", b"", False


class Connection(HttpToolsProtocol):
    """From before its TLS handshake. uvicorn calls the `on_` methods as it reads a request and replies.

    With `answer_at_once`, it holds a small review back from uvicorn and answers it itself. That is most of
    what an apiserver sends, and a task and ASGI's messages would nearly double its cost.
    """

    def __init__(
        self, answer_at_once: AnswerAtOnce | None, on_closed: Callable[["Connection"], None], **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self.waiting_since = monotonic()
        """When the client last made progress."""
        self._answer_at_once, self._on_closed = answer_at_once, on_closed
        self._is_receiving = self._is_dismissed = False
        self._head_bytes = self._replies_owed = 0
        self._held = _HeldRequest()

    def open(self, accepted: socket.socket, tls: ssl.SSLContext | None) -> None:
        async def shake_hands() -> None:
            try:
                await self.loop.connect_accepted_socket(lambda: self, accepted, ssl=tls)
            except OSError:
                self._on_closed(self)

        self._socket = accepted
        self._opening = self.loop.create_task(shake_hands())

    @property
    def is_idle(self) -> bool:
        """It is open, and the application has no request of it."""
        return self.can_be_dismissed and not self._replies_owed

    @property
    def can_be_dismissed(self) -> bool:
        """Would the client read a reply that was written now?"""
        if not self.transport or self.transport.is_closing() or self.flow.write_paused:
            return False
        is_replying = self._replies_owed > 1 or (self._replies_owed and self.cycle.response_started)
        return not (is_replying or self._is_dismissed)

    def dismiss(self, reply: bytes = _TRY_AGAIN) -> None:
        """Has the client close the connection.

        The apiserver fails a request that it sends just as we close. So this answers ahead of any request,
        and reads on: Go's client drops a connection that speaks unasked, and retries a request that crossed.
        """
        self.transport.write(reply)
        self.transport.resume_reading()
        self._held.clear()
        self._is_dismissed, self.waiting_since = True, monotonic()
        # The application is told that the client has left. Given a cause, uvicorn leaves the transport open.
        super().connection_lost(ConnectionAbortedError())

    def drop(self) -> None:
        if self.transport:
            self.transport.abort()
        else:
            with suppress(OSError):  # The handshake has just failed.
                self._socket.shutdown(socket.SHUT_RDWR)

    def check_time(self, now: float) -> None:
        """Call it several times a second."""
        self._pass_on_held_request()
        if now - self.waiting_since > self._seconds_allowed():
            self.drop()

    def _seconds_allowed(self) -> float:
        if self._is_dismissed:
            return _DISMISSED_SECONDS
        if not self.transport or self.transport.is_closing() or self.flow.write_paused:
            return _STALL_SECONDS
        if not self.is_idle:
            return math.inf  # The application has its own limits.
        return _STALL_SECONDS if self._is_receiving else _IDLE_SECONDS

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(_BUFFER_BYTES)
        if self.scheme == "https":
            transport.set_read_buffer_limits(_BUFFER_BYTES, _BUFFER_BYTES - 1)  # type: ignore[attr-defined]

    def connection_lost(self, exc: Exception | None) -> None:
        # Given a cause, uvicorn would keep its idle timer, and with it the connection's buffers.
        super().connection_lost(None)
        self._held.clear()
        self._on_closed(self)

    def resume_writing(self) -> None:
        self.waiting_since = monotonic()
        super().resume_writing()

    def shutdown(self) -> None:
        """uvicorn closes a connection at once, unless it knows of a request under way."""
        self._pass_on_held_request()
        super().shutdown()

    def data_received(self, data: bytes) -> None:
        if self._is_dismissed:
            return
        held = self._held
        if self._is_receiving or self._replies_owed or self.flow.write_paused or not self._answer_at_once:
            self._pass_on_held_request()
            self._pass_on(data)
            return
        held.received += data
        if len(held.received) > _MOST_HELD_BYTES or not held.received.startswith(_REVIEW_STARTS):
            self._pass_on_held_request()
            return
        try:
            held.parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._pass_on_held_request()
            return
        if held.is_whole and (reply := self._answer_at_once(held.body)):
            self.transport.write(_OK % (len(reply), reply))
            self.waiting_since = monotonic()
            held.clear()
        elif held.is_whole:
            self._pass_on_held_request()

    def _pass_on_held_request(self) -> None:
        if data := self._held.received:
            self._held.clear()
            self._held = _HeldRequest()
            self._pass_on(data)

    def _pass_on(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MOST_HEAD_BYTES:
            self.headers = []
            if self.can_be_dismissed:
                self.dismiss(_HEAD_TOO_LONG)
            else:
                self.drop()

    def on_message_begin(self) -> None:
        self._is_receiving, self.waiting_since = True, monotonic()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if len(self.headers) > _MOST_HEADERS or self._replies_owed >= _MOST_PIPELINED:
            self.headers.clear()
            raise ValueError("too much to hold")  # It stops the parser, and uvicorn answers 400.
        super().on_headers_complete()
        self._replies_owed += 1

    def on_body(self, body: bytes) -> None:
        self._head_bytes, self.waiting_since = 0, monotonic()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_receiving, self._head_bytes = False, 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self.waiting_since = monotonic()
        self._replies_owed -= 1
        super().on_response_complete()

    def timeout_keep_alive_handler(self) -> None:
        """uvicorn's idle timer does not hear of the reviews that are held back. `check_time` does its job."""


class Listener(uvicorn.Server):
    """Binds at once, so that a taken port is reported before anything is written to a cluster.

    It accepts connections itself, since uvicorn hears of one only after its TLS handshake.
    """

    def __init__(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        tls: ssl.SSLContext | None = None,
        answer_at_once: AnswerAtOnce | None = None,
    ) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            )
        )
        self._port, self._tls, self._answer_at_once = port, tls, answer_at_once
        self._limit = _MOST_TLS_CONNECTIONS if tls else _MOST_PLAIN_CONNECTIONS
        self._open: set[Connection] = set()
        self._dismissed: list[Connection] = []
        self._turned_away = self._closed = 0
        """Since that was last logged, and since memory was last given back."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server(
                (host, port), family=family, backlog=self.config.backlog, dualstack_ipv6=host == "::"
            )
        except OSError as error:
            raise CrdbridgeError(f"cannot listen on {host} port {port}: {error.strerror}") from None
        self._socket.setblocking(False)

    async def listen(self) -> None:
        await self.serve(sockets=[])

    def dismiss_idle_connections(self) -> None:
        for connection in self._open:
            if connection.is_idle:
                connection.dismiss()

    async def main_loop(self) -> None:
        """uvicorn calls it between its start and its shutdown."""
        with self._socket:
            async with asyncio.TaskGroup() as tasks:
                chores = [tasks.create_task(self._accept()), tasks.create_task(self._tidy())]
                while not self.should_exit:
                    await self._check_connections()
                for chore in chores:
                    chore.cancel()

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                accepted, _ = await loop.sock_accept(self._socket)
            except OSError as error:
                logs.warning("cannot accept a connection", port=self._port, error=error.strerror)
                await asyncio.sleep(_CHECK_SECONDS)
                continue
            while len(self._open) >= self._limit:
                await self._make_room()
            connection = Connection(
                self._answer_at_once,
                self._forget,
                config=self.config,
                server_state=self.server_state,
                app_state={},
            )
            connection.open(accepted, self._tls)
            self._open.add(connection)

    async def _make_room(self) -> None:
        """The connection that has been quiet for longest goes, so that stalled ones keep nobody out."""
        quietest = min(self._open, key=attrgetter("waiting_since"))
        if quietest.can_be_dismissed:
            quietest.dismiss()
            self._dismissed.append(quietest)
            if len(self._dismissed) > _MOST_DISMISSED:
                self._dismissed.pop(0).drop()
        elif monotonic() - quietest.waiting_since > _DROP_AFTER_SECONDS:
            quietest.drop()
        else:
            await asyncio.sleep(_CHECK_SECONDS)
            return
        self._open.remove(quietest)
        self._turned_away += 1

    def _forget(self, connection: Connection) -> None:
        self._closed += 1
        self._open.discard(connection)
        if connection in self._dismissed:
            self._dismissed.remove(connection)

    async def _check_connections(self) -> None:
        due = monotonic() + _CHECK_SECONDS
        await asyncio.sleep(_CHECK_SECONDS)
        now = monotonic()
        for connection in (*self._open, *self._dismissed):
            # Time that the loop lost, such as to a slow converter, is not held against a client.
            connection.waiting_since = min(now, connection.waiting_since + now - due)
            connection.check_time(now)

    async def _tidy(self) -> None:
        # glibc keeps what closed connections have freed in the middle of its heap, unless it is asked.
        glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            if self._closed >= _COLLECT_AFTER_CLOSED:
                gc.collect()
            if glibc and self._closed >= _TRIM_AFTER_CLOSED:
                self._closed = 0
                glibc.malloc_trim(0)
            if self._turned_away:
                logs.warning(
                    "too many connections", port=self._port, limit=self._limit, closed=self._turned_away
                )
                self._turned_away = 0

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The replica handles signals, since it drains before it stops."""
        yield
