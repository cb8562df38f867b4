"""Serving an ASGI application on one port, with uvicorn."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from crdbridge.webhook.small_reviews import AnswerAtOnce, SmallReviewsProtocol
from crdbridge_converters.errors import CrdbridgeError

# The apiserver closes idle connections after 90 s. Closing first would race with its next request.
_KEEP_ALIVE_SECONDS = 120
_SHUTDOWN_SECONDS = 10
_DISMISSAL = (
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
)
_DISMISSAL_SECONDS = 2


class Listener(uvicorn.Server):
    """Binds at once, so that a taken port is reported before anything is written to a cluster."""

    def __init__(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        tls: ssl.SSLContext | None = None,
        answer_at_once: AnswerAtOnce | None = None,
    ) -> None:
        """`answer_at_once` needs `tls`."""
        protocol: Any = partial(SmallReviewsProtocol, answer_at_once) if answer_at_once else HttpToolsProtocol
        super().__init__(
            uvicorn.Config(
                app,
                http=protocol,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
                ssl_context_factory=(lambda *_: tls) if tls else None,
            )
        )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
        except OSError as error:
            raise CrdbridgeError(f"cannot listen on {host} port {port}: {error.strerror}") from None

    async def listen(self) -> None:
        await self.serve([self._socket])

    def dismiss_idle_connections(self) -> None:
        """Has their clients close them.

        The apiserver fails a request that it sends just as we close. So each gets a 503 ahead of any
        request: Go's client drops a connection that speaks unasked, and retries a request that crossed it.
        """
        for connection in cast(set[HttpToolsProtocol], self.server_state.connections):
            is_idle = connection.cycle is None or connection.cycle.response_complete
            if is_idle and not connection.transport.is_closing():
                connection.transport.write(_DISMISSAL)
                asyncio.get_running_loop().call_later(_DISMISSAL_SECONDS, connection.transport.close)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The replica handles signals, since it drains before it stops."""
        yield
