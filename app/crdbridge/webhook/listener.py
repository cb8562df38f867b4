"""Serving an ASGI application on one port, with uvicorn."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from crdbridge_converters.errors import CrdbridgeError

# The apiserver closes idle connections after 90 s. Closing first would race with its next request.
_KEEP_ALIVE_SECONDS = 120
_SHUTDOWN_SECONDS = 10


class Listener(uvicorn.Server):
    """Binds at once, so that a taken port is reported before anything is written to a cluster."""

    def __init__(self, app: ASGIApp, host: str, port: int, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                http="httptools",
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

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The replica handles signals, since it drains before it stops."""
        yield
