"""`POST /convert` as a bare ASGI application, since a framework's route would double its cost."""

import asyncio

from starlette.types import Receive, Scope, Send

from crdbridge import logs
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.exchange import Exchange, Refusal, check_size
from crdbridge.webhook.review import (
    AnotherMayConvert,
    ForAnotherReplica,
    NotAReview,
    answer,
    answer_one_object,
)
from crdbridge.webhook.stall_timer import StallTimer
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
        self._small_slots = asyncio.Semaphore(_SMALL_AT_ONCE)
        self._medium_slots = asyncio.Semaphore(_MEDIUM_AT_ONCE)
        self._large_slots = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(receive, send, self._timer, lambda: self.closes_connections)
        try:
            await self._answer(scope, exchange)
        except NotAReview as error:
            await self._refuse(exchange, 400, f"the body is not a ConversionReview: {error}")
        except ForAnotherReplica as error:
            await self._refuse(exchange, 503, f"{error}. Try again, to reach another replica")
        except Refusal as refusal:
            await self._refuse(exchange, refusal.status, str(refusal))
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
            raise Refusal(405, "send a ConversionReview with POST")
        size = None
        for name, value in scope["headers"]:
            if name == b"content-length" and value.isdigit():
                size = int(value[:30])
                check_size(size, self._max_body)
        # A slot is taken only once a body shows, so that a client that stalls early holds none.
        # A review that must wait reads nothing yet.
        if size is None or size <= _SMALL_BYTES or not self._slots_for(size).locked():
            await exchange.read_past(_SMALL_BYTES, self._max_body)
        slots = self._slots_for(len(exchange.body) if exchange.has_whole_body else size)
        if slots is self._small_slots or not slots.locked():
            await slots.acquire()
        else:
            await self._wait_for(slots)
        try:
            if not exchange.has_whole_body:
                await exchange.read_past(self._max_body, self._max_body)
            rest = await answer(self._catalog, exchange.body, self._another_may_convert, exchange)
            await exchange.finish(200, rest)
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

    async def _refuse(self, exchange: Exchange, status: int, reason: str) -> None:
        self._catalog.metrics.refused.labels(status).inc()
        logs.warning("request refused", status=status, reason=reason)
        await exchange.finish(status, encode({"message": reason}))
