"""Lists and watches that wait without a thread each. One thread's event loop runs them all."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import aiohttp
import aiohttp_socks
import msgspec
from yarl import URL

from crdbridge.cluster.api_errors import Unauthorized, Unreachable, refusal, refusal_in_response
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.connection_settings import JSON, Endpoint
from crdbridge.cluster.pool import CONNECT_SECONDS
from crdbridge.cluster.proxies import Proxy
from crdbridge_converters.values import Object, decode

_LIST_SECONDS = 15
_WATCH_SECONDS = 60
_HELPER_THREADS = 2
"""They look up hosts and renew credentials."""
_SOCKS_ERRORS = (
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)
_starting = threading.Lock()


def run_in_background(coroutine: Coroutine[Any, Any, None]) -> Future[None]:
    with _starting:
        return asyncio.run_coroutine_threadsafe(coroutine, _shared_loop())


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop()
    loop.set_default_executor(ThreadPoolExecutor(_HELPER_THREADS, thread_name_prefix="watch-helper"))
    threading.Thread(target=loop.run_forever, name="watches", daemon=True).start()
    return loop


def _new_session(proxy: Proxy | None) -> aiohttp.ClientSession:
    connector = None
    if proxy and proxy.is_socks:
        connector = aiohttp_socks.ProxyConnector(
            host=proxy.url.raw_host or "",
            port=proxy.url.port or 0,
            username=proxy.user or None,
            password=proxy.password or None,
            rdns=True,
        )
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), skip_auto_headers=["Accept-Encoding"]
    )


class Collection:
    """The objects at a path that a selector picks. It has a connection of its own, and retries nothing."""

    def __init__(self, cluster: Cluster, path: str, selector: dict[str, str]) -> None:
        self._cluster, self._path, self._selector = cluster, path, selector
        self._proxy = cluster.endpoint.proxy
        self._session = _new_session(self._proxy)

    async def aclose(self) -> None:
        await self._session.close()

    async def list(self) -> Object:
        async with self._get({}, _LIST_SECONDS) as response:
            return msgspec.json.decode(await response.read(), type=dict)

    async def watch(self, resource_version: str) -> AsyncGenerator[tuple[str, Object], None]:
        """Events, until the apiserver ends the watch."""
        query = {
            "watch": "true",
            "resourceVersion": resource_version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        async with self._get(query, _WATCH_SECONDS + 10) as response:
            # aiohttp's own reading of lines refuses one as long as a large CRD.
            unfinished = b""
            async for chunk in response.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for event in map(decode, lines):
                    if event["type"] == "ERROR":
                        raise refusal(event["object"].get("code", 500), event["object"])
                    yield event["type"], event["object"]

    @asynccontextmanager
    async def _get(self, query: Object, seconds: float) -> AsyncIterator[aiohttp.ClientResponse]:
        endpoint = self._cluster.endpoint
        try:
            try:
                response = await self._open(endpoint, query, seconds)
            except Unauthorized as error:
                self._cluster.reload_credentials(endpoint, error)
                response = await self._open(self._cluster.endpoint, query, seconds)
            async with response:
                yield response
        except aiohttp.ClientHttpProxyError as error:
            raise endpoint.unreachable(Unreachable, f"the proxy answered {error.status}") from None
        except aiohttp.ServerTimeoutError:  # Its text has the query, which differs from try to try.
            raise endpoint.unreachable(Unreachable, "timed out") from None
        except (aiohttp.ClientError, OSError, EOFError, msgspec.DecodeError, *_SOCKS_ERRORS) as error:
            cause = error.__cause__ or error
            raise endpoint.unreachable(Unreachable, str(cause) or type(cause).__name__) from None

    async def _open(self, endpoint: Endpoint, query: Object, seconds: float) -> aiohttp.ClientResponse:
        url = URL(endpoint.url(self._path, self._selector | query), encoded=True)
        # A plugin may take minutes, and the other watches share this thread.
        access = endpoint.unexpired_access() or await asyncio.to_thread(endpoint.access)
        if endpoint.proxy != self._proxy:
            await self._session.close()
            self._proxy, self._session = endpoint.proxy, _new_session(endpoint.proxy)
        headers = [*access.headers, ("Accept", JSON)]
        http_proxy = self._proxy if self._proxy and not self._proxy.is_socks else None
        if http_proxy and url.scheme == "http":  # aiohttp sends `proxy_headers` only to open a tunnel.
            headers += http_proxy.headers.items()
        response = await self._session.get(
            url,
            headers=headers,
            ssl=access.tls,
            server_hostname=endpoint.tls_server_name or None,
            proxy=http_proxy.url if http_proxy else None,
            proxy_headers=http_proxy.headers if http_proxy else None,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=seconds, sock_connect=CONNECT_SECONDS, sock_read=seconds),
        )
        if response.status >= 300:
            raise refusal_in_response(response.status, await response.read())
        return response
