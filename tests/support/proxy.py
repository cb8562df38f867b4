"""A Service on loopback: each new connection goes to the next replica whose /readyz passes."""

import asyncio
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

_QUIET = 0.03
_NEVER_USED = 1
# Hello, certificate, request, reply: a client that refuses the certificate gets no further than the third.
_FIRST_REPLY = 4


@dataclass(eq=False)
class _Connection:
    port: int
    client: asyncio.StreamWriter
    turns: int = 0
    """How often the speaker has changed. It is odd while the client has spoken last."""
    active: float = field(default_factory=time.monotonic)
    closed: asyncio.Event = field(default_factory=asyncio.Event)

    def idle(self):
        answered = self.turns >= _FIRST_REPLY and self.turns % 2 == 0
        return time.monotonic() - self.active >= (_QUIET if answered else _NEVER_USED)


class Proxy:
    """`handshakes` counts, by a replica's port, the new TLS connections that got a reply."""

    def __init__(self, lag=0.25):
        self._lag = lag
        self._keeps_connections = False
        self._ready = set()
        self._connections = set()
        self._chosen = {}
        self._probes = {}
        self.handshakes = Counter()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._run(asyncio.start_server(self._accept, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *_):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def add(self, port, admin_port):
        self._probes[port] = asyncio.run_coroutine_threadsafe(self._follow(port, admin_port), self._loop)

    def remove(self, port):
        """For a replica that has exited, whose ports another process may take."""
        self._probes.pop(port).cancel()

    def routes_to(self, port):
        return port in self._ready

    def hang_up(self):
        """Ends the idle connections, so that the next calls need handshakes.

        The apiserver fails a call that it sends just as its connection closes, so call this only while no
        client has a request under way, as `Load` does. It returns once the apiserver has closed its side.
        """
        self._run(self._hang_up())

    @contextmanager
    def keeping_connections(self):
        """For a command that makes calls of its own beside the load, which `hang_up` could fail."""
        self._keeps_connections = True
        try:
            yield
        finally:
            self._keeps_connections = False

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _hang_up(self):
        # The watch caches go on converting for a moment after a write has been answered.
        for _ in range(10):
            await asyncio.sleep(_QUIET)
            if self._keeps_connections:
                return
            if all(time.monotonic() - each.active >= _QUIET for each in self._connections):
                idle = [each for each in self._connections if each.idle()]
                for each in idle:
                    with suppress(OSError):
                        each.client.write_eof()
                await asyncio.gather(*(each.closed.wait() for each in idle))
                return

    async def _follow(self, port, admin_port):
        try:
            while True:
                (self._ready.add if await _is_ready(admin_port) else self._ready.discard)(port)
                await asyncio.sleep(self._lag)
        finally:
            self._ready.discard(port)

    async def _accept(self, from_client, client):
        if not self._ready:
            client.close()
            return
        port = min(self._ready, key=lambda each: self._chosen.get(each, 0))
        self._chosen[port] = time.monotonic()
        connection = _Connection(port, client)
        self._connections.add(connection)
        try:
            with suppress(OSError, asyncio.CancelledError):
                from_replica, replica = await asyncio.open_connection("127.0.0.1", port)
                await asyncio.gather(
                    self._copy(connection, from_client, replica, 1),
                    self._copy(connection, from_replica, client, 0),
                )
        finally:
            client.close()
            self._connections.discard(connection)
            connection.closed.set()

    async def _copy(self, connection, source, target, speaker):
        # RuntimeError is a write after `hang_up`.
        try:
            with suppress(OSError, RuntimeError):
                while data := await source.read(65536):
                    connection.active = time.monotonic()
                    target.write(data)
                    if connection.turns % 2 != speaker:
                        connection.turns += 1
                        self.handshakes[connection.port] += connection.turns == _FIRST_REPLY
                    await target.drain()
        finally:
            target.close()

    async def _close(self):
        self._server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _is_ready(admin_port):
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", admin_port)
        try:
            writer.write(b"GET /readyz HTTP/1.1\r\nHost: replica\r\nConnection: close\r\n\r\n")
            return (await reader.read()).startswith(b"HTTP/1.1 200")
        finally:
            writer.close()
    except OSError:
        return False
