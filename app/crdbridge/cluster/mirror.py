"""A collection, kept up to date by a watch."""

import asyncio
import random
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import aclosing
from typing import NoReturn

from crdbridge import logs
from crdbridge.cluster.api_errors import ApiError, ClusterError, Unreachable
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.watching import Collection, run_in_background
from crdbridge_converters.values import Object

NOT_YET_READ = Unreachable("waiting for the apiserver's first answer")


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
        async with aclosing(Collection(self._cluster, self._path, self._selector)) as collection:
            while True:
                try:
                    await self._follow(collection)
                except Exception as error:
                    await asyncio.sleep(self._note_failure(error))

    async def _follow(self, collection: Collection) -> NoReturn:
        listed = await collection.list()
        revision = listed["metadata"]["resourceVersion"]
        objects = {obj["metadata"]["name"]: obj for obj in listed.get("items") or ()}
        self._deliver(objects)
        self._set_trouble(None)
        while True:
            async with aclosing(collection.watch(revision)) as events:
                async for event, obj in events:
                    revision = obj["metadata"]["resourceVersion"]
                    if event == "BOOKMARK":
                        continue
                    if event == "DELETED":
                        objects.pop(obj["metadata"]["name"], None)
                    else:
                        objects[obj["metadata"]["name"]] = obj
                    self._deliver(objects)
            await asyncio.sleep(0.1)

    def _deliver(self, objects: dict[str, Object]) -> None:
        if not self._stopped:
            self._changed(dict(objects))

    def _note_failure(self, error: Exception) -> float:
        """Returns the seconds to wait before listing again."""
        if isinstance(error, ApiError) and error.code == 410:  # The revision has expired, which is routine.
            return 0.1
        if isinstance(error, ClusterError):
            self._set_trouble(error)
        # Once Python is exiting, it refuses to look up a host's name. That is no fault.
        elif threading.main_thread().is_alive():
            fault = ClusterError(f"cannot follow {self._path}: {type(error).__name__}")
            is_new = str(fault) != str(self.trouble)
            self._set_trouble(fault)
            if is_new:
                logs.crash(f"cannot follow {self._path}")
        return random.uniform(0.5, 1)

    def _set_trouble(self, trouble: ClusterError | None) -> None:
        before, self.trouble = self.trouble, trouble
        if str(trouble) == str(before) or self._stopped:
            return
        try:
            self._troubled()
        except Exception:
            logs.crash(f"cannot report on {self._path}")
