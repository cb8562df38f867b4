"""The way to one server, direct or through a proxy as in Go's HTTP client, and requests along it.

One thread's event loop carries every call and every watch of the process.
"""

import asyncio
import os
import re
import ssl
import threading
from base64 import b64encode
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import aiohttp
import msgspec
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from kubernetes.client.rest import should_bypass_proxies
from urllib3.util import parse_url
from yarl import URL

from crdbridge.cluster.api_errors import (
    ConnectionLost,
    NotConnected,
    TimedOut,
    Unreachable,
    refusal_in_response,
)
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, show

T = TypeVar("T")
Headers = Sequence[tuple[str, str]]
"""A name may come more than once."""

_CONNECT_SECONDS = 5
_LOOKUP_THREADS = 2
_SOCKS_PORT = 1080
_LOOPBACK = ["localhost", "127.0.0.0/8", "::1"]
_starting = threading.Lock()


@dataclass(frozen=True, repr=False)
class Proxy:
    url: URL
    """Without the user and the password, so that no message can show them."""
    user: str | None
    password: str | None

    @property
    def is_socks(self) -> bool:
        return self.url.scheme.startswith("socks")

    @property
    def headers(self) -> dict[str, str]:
        if not self.user and not self.password:
            return {}
        login = b64encode(f"{self.user or ''}:{self.password or ''}".encode()).decode()
        return {"Proxy-Authorization": f"Basic {login}"}


@dataclass(frozen=True)
class Route:
    """All that decides which server a connection reaches."""

    role: str
    server: URL
    proxy: Proxy | None
    tls_server_name: str | None

    @classmethod
    def to(cls, role: str, address: str, proxy_url: str = "", tls_server_name: str | None = None) -> "Route":
        server = _parse_address(address)
        proxy = _parse_proxy(proxy_url, "proxy-url") if proxy_url else _proxy_in_environment(server)
        return cls(role, server, proxy, tls_server_name)

    def __str__(self) -> str:
        through = f" through the proxy {self.proxy.url}" if self.proxy else ""
        return f"{self.role} at {str(self.server).rstrip('/')}{through}"


def _parse_address(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and url.port:
            parse_url(str(url))  # It is stricter about hosts.
            return url.with_user(None)
    raise InputError(f"{show(text)} is not an https:// or http:// URL")


def _parse_proxy(text: str, setting: str) -> Proxy:
    with suppress(ValueError):
        url = URL(text)
        if url.host and url.scheme in ("http", "https", "socks5", "socks5h"):
            # To Go, both socks5 and socks5h leave it to the proxy to look up the server's name.
            scheme = "socks5h" if url.scheme == "socks5" else url.scheme
            address = URL.build(scheme=scheme, host=url.host, port=url.port or _SOCKS_PORT)
            proxy = Proxy(address, url.user, url.password)
            if proxy.is_socks and not f"{url.user}{url.password}".isascii():  # aiohttp-socks's limit.
                raise InputError(f"{setting} has a SOCKS user or password that is not ASCII")
            return proxy
    raise InputError(f"{setting} is not an http://, https:// or socks5:// URL")


def _proxy_in_environment(server: URL) -> Proxy | None:
    name = f"{server.scheme.upper()}_PROXY"
    text = _variable(name)
    exempt = [*_LOOPBACK, *_variable("NO_PROXY").lower().split(",")]
    if not text or any(_covers(entry.strip(), server) for entry in exempt):
        return None
    return _parse_proxy(text if "://" in text else f"http://{text}", name)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(entry: str, server: URL) -> bool:
    host = server.host_subcomponent or ""
    if entry.startswith((".", "*.")):  # Only subdomains. The package would take the name and addresses too.
        entry = entry.lstrip("*.")
        if entry.partition(":")[0] == host or re.fullmatch(r"[\d.]+", host):
            return False
    return bool(should_bypass_proxies(f"//{host}:{server.port}", entry))


@dataclass(frozen=True, repr=False)
class Caller:
    """Requests that all trust one authority and carry one credential. None is retried."""

    route: Route
    tls: ssl.SSLContext
    """Connections are kept by context, so none with an old certificate serves a new context."""
    headers: Headers = ()

    def call(self, method: str, url: str, headers: Headers, body: bytes | None, seconds: float) -> Object:
        """It blocks, so it is for any thread but the loop's."""

        async def answer() -> Object:
            async with self.open(method, url, headers, body, seconds) as response:
                return msgspec.json.decode(await response.read(), type=dict)

        running = run_in_background(answer())
        try:
            return running.result()
        finally:
            running.cancel()  # After Ctrl-C.

    @asynccontextmanager
    async def open(
        self, method: str, url: str, headers: Headers, body: bytes | None, seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A response that is no refusal. `seconds` is the longest silence."""
        proxy = self.route.proxy
        http_proxy = proxy if proxy and not proxy.is_socks else None
        headers = [*self.headers, *headers]
        if http_proxy and url.startswith("http:"):  # aiohttp sends `proxy_headers` only to open a tunnel.
            headers += http_proxy.headers.items()
        # `sock_read` starts only once the body is sent, and `sock_connect` leaves out lookups and tunnels.
        overall = _CONNECT_SECONDS + seconds
        timeout = aiohttp.ClientTimeout(
            total=overall if body else None, connect=overall, sock_connect=_CONNECT_SECONDS, sock_read=seconds
        )
        with self._as_unreachable():
            async with _session(asyncio.get_running_loop(), proxy).request(
                method,
                URL(url, encoded=True),
                headers=headers,
                data=body,
                ssl=self.tls,
                server_hostname=self.route.tls_server_name,
                proxy=http_proxy.url if http_proxy else None,
                proxy_headers=http_proxy.headers if http_proxy else None,
                allow_redirects=False,
                skip_auto_headers=["Accept-Encoding"],
                max_field_size=2**16,  # A warning from admission may be long.
                timeout=timeout,
                middlewares=[self._send_once],
            ) as response:
                if response.status >= 300:
                    retry_after = response.headers.get("Retry-After", "")
                    raise refusal_in_response(response.status, await response.read(), retry_after)
                yield response

    async def _send_once(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """If aiohttp saw a lost connection, it would repeat a write without our knowing."""
        with self._as_unreachable():
            return await send(request)

    @contextmanager
    def _as_unreachable(self) -> Iterator[None]:
        failed = f"cannot reach {self.route}"
        try:
            yield
        except aiohttp.ClientHttpProxyError as error:
            raise Unreachable(f"{failed}: the proxy answered {error.status}") from None
        except aiohttp.ClientSSLError as error:
            raise Unreachable(f"{failed}: {_cause_of(error)}") from None
        except (aiohttp.ConnectionTimeoutError, ProxyTimeoutError):
            raise Unreachable(f"{failed}: timed out") from None
        except TimeoutError:
            raise TimedOut(f"{failed}: timed out") from None
        except (aiohttp.ClientConnectorError, ProxyConnectionError, ProxyError) as error:
            raise NotConnected(f"{failed}: {_cause_of(error)}") from None
        except (aiohttp.ClientError, OSError, EOFError, msgspec.DecodeError) as error:
            raise ConnectionLost(f"{failed}: {_cause_of(error)}") from None


def _cause_of(error: Exception) -> str:
    cause = error.__cause__ or error
    if isinstance(cause, ConnectionError) and cause.errno:  # asyncio's text is only "Connect call failed".
        return os.strerror(cause.errno)
    return str(cause) or type(cause).__name__


def run_in_background(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    with _starting:
        return asyncio.run_coroutine_threadsafe(coroutine, _loop_of(os.getpid()))


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """A forked process does not inherit the thread."""
    loop = asyncio.SelectorEventLoop()
    loop.set_default_executor(ThreadPoolExecutor(_LOOKUP_THREADS, thread_name_prefix="lookup"))
    # Callers get every failure. What is left is aiohttp's complaint, at exit, that sessions are still open.
    loop.set_exception_handler(lambda *_: None)
    threading.Thread(target=loop.run_forever, name="connections", daemon=True).start()
    return loop


@cache
def _session(loop: asyncio.AbstractEventLoop, proxy: Proxy | None) -> aiohttp.ClientSession:
    """With no limit on connections, since each watch holds one."""
    connector: aiohttp.TCPConnector
    if proxy and proxy.is_socks:
        host, port = proxy.url.raw_host or "", proxy.url.port or 0
        connector = ProxyConnector(
            host=host, port=port, username=proxy.user, password=proxy.password, rdns=True, limit=0
        )
    else:
        connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
