"""Lists and watches that wait without a thread each. One thread's event loop runs them all."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from crdbridge.cluster.api_errors import Unauthorized, Unreachable, refusal, refusal_in_response
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.connection_settings import CONNECT_SECONDS, Endpoint
from crdbridge_converters.values import Object, decode

_LIST_SECONDS = 15
_WATCH_SECONDS = 60
_DNS_THREADS = 2
_starting = threading.Lock()


def run_in_background(coroutine: Coroutine[Any, Any, None]) -> Future[None]:
    with _starting:
        return asyncio.run_coroutine_threadsafe(coroutine, _shared_loop())


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop()
    loop.set_default_executor(ThreadPoolExecutor(_DNS_THREADS, thread_name_prefix="dns"))
    threading.Thread(target=loop.run_forever, name="watches", daemon=True).start()
    return loop


class Collection:
    """The objects at a path that a selector picks. It has a connection of its own, and retries nothing."""

    def __init__(self, cluster: Cluster, path: str, selector: dict[str, str]) -> None:
        self._cluster, self._path, self._selector = cluster, path, selector
        self._session = aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(), skip_auto_headers=["Accept-Encoding"]
        )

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
        except aiohttp.ClientHttpProxyError as error:  # Its text has the proxy's URL, password and all.
            raise endpoint.unreachable(Unreachable, f"the proxy answered {error.status}") from None
        except aiohttp.ServerTimeoutError:  # Its text has the query, which differs from try to try.
            raise endpoint.unreachable(Unreachable, "timed out") from None
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            cause = error.__cause__ or error
            raise endpoint.unreachable(Unreachable, str(cause) or type(cause).__name__) from None

    async def _open(self, endpoint: Endpoint, query: Object, seconds: float) -> aiohttp.ClientResponse:
        url = URL(endpoint.url(self._path, self._selector | query), encoded=True)
        response = await self._session.get(
            url,
            headers=endpoint.headers(),
            ssl=endpoint.tls,
            server_hostname=endpoint.tls_server_name if url.scheme == "https" else None,
            proxy=endpoint.proxy,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=seconds, sock_connect=CONNECT_SECONDS, sock_read=seconds),
        )
        if response.status >= 300:
            raise refusal_in_response(response.status, await response.read())
        return response
