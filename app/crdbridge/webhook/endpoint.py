"""`POST /convert` and `/admit` as a bare ASGI application, since a framework would double the cost."""

import asyncio
from time import monotonic

from starlette.types import Receive, Scope, Send

from crdbridge import logs
from crdbridge.webhook.admission import admit
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.exchange import WAIT_SECONDS, Exchange, Refusal, SlowBody, StallTimer
from crdbridge.webhook.review import AnotherMayConvert, answer, answer_one_object
from crdbridge_converters.values import encode

DEFAULT_MAX_BODY = 256 * 2**20
_SMALL_BYTES, _MEDIUM_BYTES = 64 * 1024, 2**20
_SMALL_AT_ONCE, _MEDIUM_AT_ONCE, _LARGE_AT_ONCE = 32, 8, 2
MOST_WAITING = 64
"""Of reviews that are not small. Each has filled its connection's buffers."""


class Endpoint:
    """A review holds a slot until its reply is sent. Each size has its own slots, so small ones pass."""

    def __init__(
        self, catalog: Catalog, max_body: int, another_may_convert: AnotherMayConvert | None = None
    ) -> None:
        self.closes_connections = False
        self._another_may_convert = another_may_convert
        self._catalog = catalog
        self._max_body = max_body
        self._timer = StallTimer()
        self._waiting = 0
        self._last_stall = 0.0
        self._small_slots = asyncio.Semaphore(_SMALL_AT_ONCE)
        self._medium_slots = asyncio.Semaphore(_MEDIUM_AT_ONCE)
        self._large_slots = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(receive, send, self._max_body, self._timer, lambda: self.closes_connections)
        try:
            try:
                await self._answer(scope, exchange)
            except Refusal as refusal:
                self._catalog.metrics.refused.labels(refusal.status).inc()
                logs.warning("request refused", status=refusal.status, reason=str(refusal))
                await exchange.finish(refusal.status, encode({"message": str(refusal)}))
        except (ConnectionError, TimeoutError):
            logs.warning("a client left, or stopped reading its reply")
        finally:
            exchange.close()

    def answer_at_once(self, body: bytes) -> bytes | None:
        """For a small body that has all come. None if it needs the ASGI call."""
        if self.closes_connections or len(body) > self._max_body:
            return None
        return answer_one_object(self._catalog, body)

    async def _answer(self, scope: Scope, exchange: Exchange) -> None:
        if scope["method"] != "POST":
            raise Refusal(405, "send a review with POST")
        size = None
        for name, value in scope["headers"]:
            if name == b"content-length" and value.isdigit():
                size = int(value[:30])
                exchange.check_size(size)
        # A slot is taken only once a body shows, so that a client that stalls early holds none.
        await exchange.read_past(_SMALL_BYTES)
        slots = self._slots_for(len(exchange.body) if exchange.has_whole_body else size)
        arrived = monotonic()
        if slots is self._small_slots or not slots.locked():
            await slots.acquire()
        else:
            await self._wait_for(slots)
        try:
            # A stall this late is of a client that waited too, and a whole queue of them would take minutes.
            if self._last_stall > arrived + WAIT_SECONDS + 1:
                raise Refusal(503, "the clients ahead of this review have stalled. Try again")
            await exchange.read_past(self._max_body)
            if scope["path"].endswith("/admit"):
                rest = await admit(self._catalog, exchange.body, self._another_may_convert)
            else:
                rest = await answer(self._catalog, exchange.body, self._another_may_convert, exchange)
            await exchange.finish(200, rest)
        except (SlowBody, TimeoutError):
            self._last_stall = monotonic()
            raise
        finally:
            slots.release()

    async def _wait_for(self, slots: asyncio.Semaphore) -> None:
        if self._waiting >= MOST_WAITING:
            raise Refusal(503, f"{MOST_WAITING} reviews are waiting already. Try again")
        self._waiting += 1
        try:
            await slots.acquire()
        finally:
            self._waiting -= 1

    def _slots_for(self, size: int | None) -> asyncio.Semaphore:
        if size is None:
            return self._large_slots
        if size <= _SMALL_BYTES:
            return self._small_slots
        return self._medium_slots if size <= _MEDIUM_BYTES else self._large_slots
