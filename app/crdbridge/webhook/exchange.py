"""One request and its reply, over ASGI."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import TypeVar

from starlette.types import Receive, Send

T = TypeVar("T")

WAIT_SECONDS = 5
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


async def _in_time(wait: Awaitable[T]) -> T:
    """Raises TimeoutError after WAIT_SECONDS.

    They are counted one by one, so that time lost to a slow converter is not held against a client.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def count_down(seconds: int) -> None:
        nonlocal timer
        if seconds:
            timer = loop.call_later(1, count_down, seconds - 1)
        else:
            timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(1, count_down, WAIT_SECONDS - 1)
        try:
            return await wait
        finally:
            timer.cancel()


class Exchange:
    """Its methods raise ConnectionError if the client has left, and TimeoutError if it stops reading."""

    def __init__(
        self, receive: Receive, send: Send, max_body: int, closes_connection: Callable[[], bool]
    ) -> None:
        self.body = bytearray()
        self.has_whole_body = False
        self.has_begun_reply = False
        self.turn_ends = 0.0
        """When a review should next `pause`, by `perf_counter`."""
        self._receive, self._send, self._max_body = receive, send, max_body
        self._closes_connection = closes_connection
        self._departure: asyncio.Task[None] | None = None

    def check_size(self, size: int) -> None:
        if size > self._max_body:
            raise Refusal(413, f"the body is over the limit of {self._max_body} bytes (--max-body)")

    async def read_past(self, size: int) -> None:
        """Until the body is whole, or longer than `size`."""
        try:
            while not self.has_whole_body and len(self.body) <= size:
                await _in_time(self._read_past(min(size, len(self.body) + _MIB)))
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
            await _in_time(self._send({"type": "http.response.body", "body": piece, "more_body": True}))

    async def finish(self, status: int, rest: bytes) -> None:
        if not self.has_begun_reply:
            await self._begin(status, len(rest))
        await self.send_part(rest[:-_PIECE_BYTES])
        await _in_time(self._send({"type": "http.response.body", "body": rest[-_PIECE_BYTES:]}))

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
        await _in_time(self._send({"type": "http.response.start", "status": status, "headers": headers}))
