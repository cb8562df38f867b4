"""One request and its reply, over ASGI."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any, TypeVar

from starlette.types import Receive, Send

T = TypeVar("T")

WAIT_SECONDS = 5
_TICKS_PER_SECOND = 2
_MOST_TICKS = WAIT_SECONDS * _TICKS_PER_SECOND
_TURN_SECONDS, _LONG_TURN_SECONDS, _LONG_PAUSE_SECONDS = 0.001, 0.05, 0.005
_MIB = 2**20
_PIECE_BYTES = 256 * 1024


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class SlowBody(Refusal):
    def __init__(self) -> None:
        super().__init__(408, f"the body came slower than 1 MiB in {WAIT_SECONDS} s")


class StallTimer:
    """Counts ticks of the event loop, so that time lost to a slow converter is not held against a client.

    `asyncio.timeout` would count that time, and would set a timer for each review.
    """

    def __init__(self) -> None:
        self._ticks_waited: dict[asyncio.Task[Any], int] = {}
        self._ticking_on: asyncio.AbstractEventLoop | None = None

    async def limit(self, wait: Awaitable[T]) -> T:
        """Raises TimeoutError after WAIT_SECONDS."""
        task = asyncio.current_task()
        assert task
        self._ticks_waited[task] = 0
        if self._ticking_on is not task.get_loop():
            self._schedule_tick()
        try:
            return await wait
        except asyncio.CancelledError:
            if self._ticks_waited[task] > _MOST_TICKS and task.uncancel() == 0:
                raise TimeoutError from None
            raise
        finally:
            del self._ticks_waited[task]

    def _schedule_tick(self) -> None:
        self._ticking_on = asyncio.get_running_loop()
        self._ticking_on.call_later(1 / _TICKS_PER_SECOND, self._tick)

    def _tick(self) -> None:
        self._ticking_on = None
        for task in self._ticks_waited:
            self._ticks_waited[task] += 1
            if self._ticks_waited[task] > _MOST_TICKS:
                task.cancel()
        if self._ticks_waited:
            self._schedule_tick()


class Exchange:
    """Its methods raise ConnectionError if the client has left, and TimeoutError if it stops reading."""

    def __init__(
        self,
        receive: Receive,
        send: Send,
        max_body: int,
        timer: StallTimer,
        closes_connection: Callable[[], bool],
    ) -> None:
        self.body = bytearray()
        self.has_whole_body = False
        self.has_begun_reply = False
        self.turn_ends = 0.0
        """When a review should next `pause`, by `perf_counter`."""
        self._receive, self._send, self._max_body = receive, send, max_body
        self._in_time, self._closes_connection = timer.limit, closes_connection
        self._departure: asyncio.Task[None] | None = None

    def check_size(self, size: int) -> None:
        if size > self._max_body:
            raise Refusal(413, f"the body is over the limit of {self._max_body} bytes (--max-body)")

    async def read_past(self, size: int) -> None:
        """Until the body is whole, or longer than `size`."""
        try:
            while not self.has_whole_body and len(self.body) <= size:
                await self._in_time(self._read_past(min(size, len(self.body) + _MIB)))
        except TimeoutError:
            raise SlowBody from None
        self.turn_ends = perf_counter() + _TURN_SECONDS

    async def _read_past(self, size: int) -> None:
        while not self.has_whole_body and len(self.body) <= size:
            message = await self._receive()
            if message["type"] != "http.request":
                raise ConnectionError
            self.body += message.get("body", b"")
            self.has_whole_body = not message.get("more_body")
            self.check_size(len(self.body))

    async def pause(self) -> None:
        """Lets other requests run, and finds out whether the client still waits."""
        self._departure = self._departure or asyncio.create_task(self._wait_for_departure())
        # A new connection, or news of a closed one, takes several rounds of the event loop.
        was_long = perf_counter() - self.turn_ends > _LONG_TURN_SECONDS
        await asyncio.sleep(_LONG_PAUSE_SECONDS if was_long else 0)
        if self._departure.done():
            raise ConnectionError
        self.turn_ends = perf_counter() + _TURN_SECONDS

    async def _wait_for_departure(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            await asyncio.sleep(0)

    async def send_part(self, part: bytes | bytearray) -> None:
        """Of a 200 reply whose length is not known yet."""
        if not self.has_begun_reply:
            await self._begin(200, length=None)
        # The server takes a piece only once its buffer has room, so a slow reader slows its own review.
        for start in range(0, len(part), _PIECE_BYTES):
            piece = bytes(memoryview(part)[start : start + _PIECE_BYTES])
            await self._in_time(self._send({"type": "http.response.body", "body": piece, "more_body": True}))

    async def finish(self, status: int, rest: bytes) -> None:
        if not self.has_begun_reply:
            await self._begin(status, len(rest))
        if len(rest) > _PIECE_BYTES:
            await self.send_part(rest)
            rest = b""
        await self._in_time(self._send({"type": "http.response.body", "body": rest}))

    def close(self) -> None:
        self.body = bytearray()  # The cancelled task keeps this object until the next garbage collection.
        if self._departure:
            self._departure.cancel()

    async def _begin(self, status: int, length: int | None) -> None:
        self.has_begun_reply = True
        headers = [(b"content-type", b"application/json")]
        if length is not None:
            headers.append((b"content-length", b"%d" % length))
        # Closing on a client that is still sending could cost it the 503, and so its retry.
        if status == 408 or (status == 503 and self.has_whole_body) or self._closes_connection():
            headers.append((b"connection", b"close"))
        if status == 503:
            headers.append((b"retry-after", b"1"))
        await self._in_time(self._send({"type": "http.response.start", "status": status, "headers": headers}))
