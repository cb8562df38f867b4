"""Serving an ASGI application on one port, with uvicorn, to a limited number of connections."""

import asyncio
import ctypes
import platform
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from time import monotonic

import uvicorn
from starlette.types import ASGIApp

from crdbridge import logs
from crdbridge.webhook.connection import AnswerAtOnce, Connection
from crdbridge_converters.errors import CrdbridgeError

# An apiserver runs 600 requests at a time. Both ports together stay under the usual limit of 1,024 files.
MOST_TLS_CONNECTIONS, MOST_PLAIN_CONNECTIONS = 600, 100
_MOST_DISMISSED = 100
"""Connections beyond those, which were told to try again and have not closed yet."""
_DROP_AFTER_SECONDS = 1
"""The apiserver does not retry on a dropped connection, so one that may only be slow is left alone."""
_CHECK_SECONDS = 0.1
_TIDY_SECONDS = 1
_TRIM_AFTER_CLOSED = 20
"""Trimming more often would slow large reviews, which reuse the memory."""
_SHUTDOWN_SECONDS = 10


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
        self._limit = MOST_TLS_CONNECTIONS if tls else MOST_PLAIN_CONNECTIONS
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
