"""`POST /convert` as a bare ASGI application, since a framework's route would double its cost."""

import asyncio
from enum import Enum, auto

from starlette.types import Message, Receive, Scope, Send

from crdbridge import logs
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.review import AnotherMayConvert, ForAnotherReplica, NotAReview, answer
from crdbridge_converters.values import encode

DEFAULT_MAX_BODY = 256 * 2**20
_LARGE_BYTES = 2**20
_LARGE_AT_ONCE = 2
_SECONDS_PER_MIB = 5
"""Seconds that a client may take over each MiB, so that it cannot hold a large review's slot for ever."""


class _Body(Enum):
    COMPLETE = auto()
    UNFINISHED = auto()


class _Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Endpoint:
    def __init__(
        self, catalog: Catalog, max_body: int, another_may_convert: AnotherMayConvert | None = None
    ) -> None:
        self.closes_connections = False
        self._another_may_convert = another_may_convert
        self._catalog = catalog
        self._max_body = max_body
        self._large_review_slots = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["method"] != "POST":
                raise _Refusal(405, "send a ConversionReview with POST")
            for name, value in scope["headers"]:
                if name == b"content-length" and value.isdigit():
                    self._check_size(int(value[:30]))
            message = await receive()
            if message.get("more_body"):
                await self._answer_body_in_parts(message, receive, send)
            elif message["type"] == "http.request":
                body = message.get("body", b"")
                self._check_size(len(body))
                await self._reply(send, 200, await answer(self._catalog, body, self._another_may_convert))
        except NotAReview as error:
            await self._refuse(send, 400, f"the body is not a ConversionReview: {error}")
        except ForAnotherReplica as error:
            await self._refuse(send, 503, f"{error}. Try again, to reach another replica")
        except _Refusal as refusal:
            await self._refuse(send, refusal.status, str(refusal))
        except (ConnectionError, TimeoutError):
            logs.warning("a client left, or stopped reading its reply")

    async def _answer_body_in_parts(self, first: Message, receive: Receive, send: Send) -> None:
        body = bytearray(first["body"])
        if await self._read_more(body, receive) is _Body.COMPLETE:
            await self._reply(send, 200, await answer(self._catalog, body, self._another_may_convert))
            return
        # The rest waits in the socket, which bounds memory however many large reviews arrive.
        async with self._large_review_slots:
            while await self._read_more(body, receive) is _Body.UNFINISHED:
                pass
            pieces = await answer(self._catalog, body, self._another_may_convert)
            del body
            await self._reply(send, 200, pieces)

    async def _read_more(self, body: bytearray, receive: Receive) -> _Body:
        """Add about a MiB to `body`."""
        goal = len(body) + _LARGE_BYTES
        try:
            async with asyncio.timeout(_SECONDS_PER_MIB):
                while len(body) < goal:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise ConnectionError
                    body += message.get("body", b"")
                    self._check_size(len(body))
                    if not message.get("more_body"):
                        return _Body.COMPLETE
        except TimeoutError:
            raise _Refusal(408, f"the body came slower than 1 MiB in {_SECONDS_PER_MIB} s") from None
        return _Body.UNFINISHED

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise _Refusal(413, f"the body is over the limit of {self._max_body} bytes (--max-body)")

    async def _refuse(self, send: Send, status: int, reason: str) -> None:
        self._catalog.metrics.refused.labels(status).inc()
        logs.warning("request refused", status=status, reason=reason)
        await self._reply(send, status, [encode({"message": reason})])

    async def _reply(self, send: Send, status: int, pieces: list[bytes]) -> None:
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % sum(map(len, pieces)))]
        if self.closes_connections or status in (408, 503):
            headers.append((b"connection", b"close"))
            if status == 503:
                headers.append((b"retry-after", b"1"))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        while len(pieces) > 1:
            async with asyncio.timeout(_SECONDS_PER_MIB):
                await send({"type": "http.response.body", "body": pieces.pop(0), "more_body": True})
        await send({"type": "http.response.body", "body": pieces[0]})
