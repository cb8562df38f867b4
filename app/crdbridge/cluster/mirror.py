"""A collection, kept up to date by a watch. One thread's event loop runs all watches."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager
from functools import cache

import aiohttp
import aiohttp_socks
import msgspec
from yarl import URL

from crdbridge import logs
from crdbridge.cluster.api_errors import (
    ApiError,
    ClusterError,
    Unauthorized,
    Unreachable,
    refusal,
    refusal_in_response,
)
from crdbridge.cluster.client import JSON, Cluster
from crdbridge.cluster.connections import CONNECT_SECONDS, Proxy
from crdbridge.cluster.endpoint import Access
from crdbridge.cluster.retrying import backoff
from crdbridge_converters.values import Object, decode

NOT_YET_READ = Unreachable("waiting for the apiserver's first answer")

_SOUND_WATCH_SECONDS = 5
"""A watch that ends sooner counts as a failure, however it ends."""
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 10, 120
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


class Mirror:
    """`changed` gets the objects by name. `troubled` is called when `trouble` changes its text or clears.

    Both are called on the one thread that all mirrors share, so neither may wait for anything.
    """

    def __init__(
        self,
        cluster: Cluster,
        path: str,
        changed: Callable[[dict[str, Object]], None],
        *,
        troubled: Callable[[], None] = lambda: None,
        **selector: str,
    ) -> None:
        self._cluster, self._path, self._selector = cluster, path, selector
        self._changed, self._troubled = changed, troubled
        self._running: Future[None] | None = None
        self._stopped = False
        self._failures = 0
        """Since the last sound watch. A list that succeeds does not show that a watch would."""
        self.trouble: ClusterError | None = NOT_YET_READ
        """Why the objects may be out of date."""

    @classmethod
    def of_one(
        cls,
        cluster: Cluster,
        path: str,
        name: str,
        changed: Callable[[Object | None], None],
        *,
        troubled: Callable[[], None] = lambda: None,
    ) -> "Mirror":
        """A role that names the object allows this selector, and no other."""
        return cls(
            cluster,
            path,
            lambda found: changed(found.get(name)),
            troubled=troubled,
            fieldSelector=f"metadata.name={name}",
        )

    def start(self) -> None:
        with _starting:
            self._running = asyncio.run_coroutine_threadsafe(self._run(), _shared_loop())

    def stop(self) -> None:
        """Ends the watch for good. It does not wait for a callback that is under way."""
        self._stopped = True
        if self._running:
            self._running.cancel()

    async def _run(self) -> None:
        async with aclosing(Collection(self._cluster, self._path, self._selector)) as collection:
            while True:
                asked = 0
                try:
                    await self._follow(collection)
                except Exception as error:
                    self._note_failure(error)
                    if isinstance(error, ClusterError) and error.retry_after:
                        asked = min(error.retry_after, _LONGEST_RETRY_AFTER)
                self._failures += 1
                await asyncio.sleep(max(asked, backoff(self._failures, _FIRST_PAUSE, _LONGEST_PAUSE)))

    async def _follow(self, collection: "Collection") -> None:
        """Lists, and then watches until a watch fails or ends at once."""
        listed = await collection.list()
        revision = listed["metadata"]["resourceVersion"]
        objects = {obj["metadata"]["name"]: obj for obj in listed.get("items") or ()}
        self._deliver(objects)
        self._set_trouble(None)
        was_sound = True
        while was_sound:
            started = time.monotonic()
            try:
                async with aclosing(collection.watch(revision)) as events:
                    async for event, obj in events:
                        revision = obj["metadata"]["resourceVersion"]
                        self._take(event, obj, objects)
            finally:
                if was_sound := time.monotonic() - started >= _SOUND_WATCH_SECONDS:
                    self._failures = 0

    def _take(self, event: str, obj: Object, objects: dict[str, Object]) -> None:
        if event == "BOOKMARK":
            return
        if event == "DELETED":
            objects.pop(obj["metadata"]["name"], None)
        else:
            objects[obj["metadata"]["name"]] = obj
        self._deliver(objects)

    def _deliver(self, objects: dict[str, Object]) -> None:
        if not self._stopped:
            self._changed(dict(objects))

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, ApiError) and error.code == 410:  # The revision has expired, which is routine.
            return
        if isinstance(error, ClusterError):
            self._set_trouble(error)
        # Once Python is exiting, it refuses to look up a host's name. That is no fault.
        elif threading.main_thread().is_alive():
            fault = ClusterError(f"cannot follow {self._path}: {type(error).__name__}")
            is_new = str(fault) != str(self.trouble)
            self._set_trouble(fault)
            if is_new:
                logs.crash(f"cannot follow {self._path}")

    def _set_trouble(self, trouble: ClusterError | None) -> None:
        before, self.trouble = self.trouble, trouble
        if str(trouble) == str(before) or self._stopped:
            return
        try:
            self._troubled()
        except Exception:
            logs.crash(f"cannot report on {self._path}")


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
            username=proxy.user,
            password=proxy.password,
            rdns=True,
        )
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), skip_auto_headers=["Accept-Encoding"]
    )


class Collection:
    """The objects at a path that a selector picks. It has a connection of its own, and retries nothing."""

    def __init__(self, cluster: Cluster, path: str, selector: dict[str, str]) -> None:
        self._endpoint, self._path, self._selector = cluster.endpoint, path, selector
        self._session = _new_session(cluster.endpoint.route.proxy)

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
        endpoint = self._endpoint
        url = URL(endpoint.url(self._path, self._selector | query), encoded=True)
        # A plugin may take minutes, and the other watches share this thread.
        access = endpoint.current_access() or await asyncio.to_thread(endpoint.access)
        try:
            try:
                response = await self._open(url, access, seconds)
            except Unauthorized as error:
                access = await asyncio.to_thread(endpoint.access_after, error, access)
                response = await self._open(url, access, seconds)
            async with response:
                yield response
        except (aiohttp.ClientError, OSError, EOFError, msgspec.DecodeError, *_SOCKS_ERRORS) as error:
            raise Unreachable(f"cannot reach {endpoint.route}: {_cause_of(error)}") from None

    async def _open(self, url: URL, access: Access, seconds: float) -> aiohttp.ClientResponse:
        route = self._endpoint.route
        headers = [*access.headers, ("Accept", JSON)]
        http_proxy = route.proxy if route.proxy and not route.proxy.is_socks else None
        if http_proxy and url.scheme == "http":  # aiohttp sends `proxy_headers` only to open a tunnel.
            headers += http_proxy.headers.items()
        response = await self._session.get(
            url,
            headers=headers,
            ssl=access.pool.tls,
            server_hostname=route.tls_server_name,
            proxy=http_proxy.url if http_proxy else None,
            proxy_headers=http_proxy.headers if http_proxy else None,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=seconds, sock_connect=CONNECT_SECONDS, sock_read=seconds),
        )
        if response.status >= 300:
            body = await response.read()
            raise refusal_in_response(response.status, body, response.headers.get("Retry-After", ""))
        return response


def _cause_of(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(
        error, aiohttp.ServerTimeoutError
    ):  # Its text has the query, which differs from try to try.
        return "timed out"
    cause = error.__cause__ or error
    return str(cause) or type(cause).__name__
