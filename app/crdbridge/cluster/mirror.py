"""A collection, kept up to date by a watch."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Future
from contextlib import aclosing

import msgspec

from crdbridge import logs
from crdbridge.cluster.api_errors import ApiError, ClusterError, Unreachable, refusal
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.connections import run_in_background
from crdbridge.cluster.retrying import backoff
from crdbridge_converters.values import Object, decode

NOT_YET_READ = Unreachable("waiting for the apiserver's first answer")

_SOUND_WATCH_SECONDS = 5
"""A watch that ends sooner counts as a failure, however it ends."""
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 10, 120
_LIST_SECONDS = 15
_WATCH_SECONDS = 60


class Mirror:
    """`changed` gets the objects by name. `troubled` is called when `trouble` changes its text or clears.

    Both are called on the one thread that all mirrors and calls share, so neither may wait for anything.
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
        self._running = run_in_background(self._run())

    def stop(self) -> None:
        """Ends the watch for good. It does not wait for a callback that is under way."""
        self._stopped = True
        if self._running:
            self._running.cancel()

    async def _run(self) -> None:
        while True:
            asked = 0
            try:
                await self._follow()
            except Exception as error:
                self._note_failure(error)
                if isinstance(error, ClusterError) and error.retry_after:
                    asked = min(error.retry_after, _LONGEST_RETRY_AFTER)
            self._failures += 1
            await asyncio.sleep(max(asked, backoff(self._failures, _FIRST_PAUSE, _LONGEST_PAUSE)))

    async def _follow(self) -> None:
        """Lists, and then watches until a watch fails or ends at once."""
        async with self._cluster.endpoint.stream(self._path, self._selector, _LIST_SECONDS) as content:
            listed = msgspec.json.decode(await content.read(), type=dict)
        revision = listed["metadata"]["resourceVersion"]
        objects = {obj["metadata"]["name"]: obj for obj in listed.get("items") or ()}
        self._deliver(objects)
        self._set_trouble(None)
        was_sound = True
        while was_sound:
            started = time.monotonic()
            try:
                async with aclosing(watch(self._cluster, self._path, self._selector, revision)) as events:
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


async def watch(
    cluster: Cluster, path: str, selector: Object, resource_version: str
) -> AsyncGenerator[tuple[str, Object], None]:
    """Events, until the apiserver ends the watch."""
    query = {
        "watch": "true",
        "resourceVersion": resource_version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": _WATCH_SECONDS,
    }
    async with cluster.endpoint.stream(path, selector | query, _WATCH_SECONDS + 10) as content:
        # aiohttp's own reading of lines refuses one as long as a large CRD.
        unfinished = b""
        async for chunk in content.iter_any():
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for event in map(decode, lines):
                if event["type"] == "ERROR":
                    raise refusal(event["object"].get("code", 500), event["object"])
                yield event["type"], event["object"]
