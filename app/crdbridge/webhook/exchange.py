"""One request and its reply, over ASGI."""

import asyncio
from collections.abc import Callable

from starlette.types import Message, Receive, Send

from crdbridge.webhook.stall_timer import STALL_SECONDS, StallTimer

_MIB = 2**20
_PIECE_BYTES = 256 * 1024


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def check_size(size: int, max_body: int) -> None:
    if size > max_body:
        raise Refusal(413, f"the body is over the limit of {max_body} bytes (--max-body)")


class Exchange:
    """Its methods raise ConnectionError if the client has left, and TimeoutError if it stops reading."""

    def __init__(
        self, receive: Receive, send: Send, timer: StallTimer, closes_connection: Callable[[], bool]
    ) -> None:
        self.body = bytearray()
        self.has_whole_body = False
        self.has_begun_reply = False
        self._receive, self._send, self._timer = receive, send, timer
        self._closes_connection = closes_connection
        self._departure: asyncio.Task[None] | None = None

    async def read_past(self, size: int, max_body: int) -> None:
        """Until the body is whole, or longer than `size`."""
        try:
            if not self.body:
                self._add(await self._timer.limit(self._receive()), max_body)
            while not self.has_whole_body and len(self.body) <= size:
                await self._timer.limit(self._read_past(min(size, len(self.body) + _MIB), max_body))
        except TimeoutError:
            raise Refusal(408, f"the body came slower than 1 MiB in {STALL_SECONDS} s") from None

    async def _read_past(self, size: int, max_body: int) -> None:
        while not self.has_whole_body and len(self.body) <= size:
            self._add(await self._receive(), max_body)

    def _add(self, message: Message, max_body: int) -> None:
        if message["type"] != "http.request":
            raise ConnectionError
        self.body += message.get("body", b"")
        self.has_whole_body = not message.get("more_body")
        check_size(len(self.body), max_body)

    async def pause(self, seconds: float) -> None:
        """Lets other requests run, and finds out whether the client still waits."""
        self._departure = self._departure or asyncio.create_task(self._wait_for_departure())
        await asyncio.sleep(seconds)
        if self._departure.done():
            raise ConnectionError

    async def _wait_for_departure(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            await asyncio.sleep(0)

    async def send_part(self, part: bytes | bytearray) -> None:
        """Of a 200 reply whose length is not known yet."""
        if not self.has_begun_reply:
            await self._begin(200, length=None)
        await self._send_in_pieces(part)

    async def finish(self, status: int, rest: bytes) -> None:
        if not self.has_begun_reply:
            await self._begin(status, len(rest))
            if len(rest) <= _PIECE_BYTES:
                await self._send({"type": "http.response.body", "body": rest})
                return
        await self._send_in_pieces(rest)
        await self._timer.limit(self._send({"type": "http.response.body"}))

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
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _send_in_pieces(self, data: bytes | bytearray) -> None:
        """The server takes a piece only once its buffer has room, so a slow reader slows its own review."""
        for start in range(0, len(data), _PIECE_BYTES):
            piece = bytes(memoryview(data)[start : start + _PIECE_BYTES])
            await self._timer.limit(
                self._send({"type": "http.response.body", "body": piece, "more_body": True})
            )
