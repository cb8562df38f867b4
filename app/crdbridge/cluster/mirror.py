"""A collection, kept up to date by a watch."""

import random
import threading
import time
from collections.abc import Callable

from crdbridge import logs
from crdbridge.cluster.api_errors import ApiError, ClusterError, Unreachable
from crdbridge.cluster.client import Cluster
from crdbridge_converters.values import Object

_LIST_SECONDS = 15
NOT_YET_READ = Unreachable("waiting for the apiserver's first answer")


class Mirror:
    """`changed` gets the objects by name, on the mirror's own thread."""

    def __init__(
        self, cluster: Cluster, path: str, changed: Callable[[dict[str, Object]], None], **selector: str
    ) -> None:
        self._cluster, self._path, self._changed, self._selector = cluster, path, changed, selector
        self.trouble: ClusterError | None = NOT_YET_READ
        """Why the objects may be out of date."""

    @classmethod
    def of_one(
        cls, cluster: Cluster, path: str, name: str, changed: Callable[[Object | None], None]
    ) -> "Mirror":
        """A role that names the object allows this selector, and no other."""
        return cls(
            cluster, path, lambda found: changed(found.get(name)), fieldSelector=f"metadata.name={name}"
        )

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while True:
            try:
                self._follow()
            except ClusterError as error:
                expired = isinstance(error, ApiError) and error.code == 410
                self.trouble = None if expired else error
                time.sleep(0.1 if expired else random.uniform(0.5, 1))
            except Exception as error:
                self.trouble, before = ClusterError(f"cannot follow {self._path}: {error!r}"), self.trouble
                if str(self.trouble) != str(before):
                    logs.crash(f"cannot follow {self._path}")
                time.sleep(1)

    def _follow(self) -> None:
        listed = self._cluster.request("GET", self._path, timeout=_LIST_SECONDS, retries=0, **self._selector)
        revision = listed["metadata"]["resourceVersion"]
        objects = {obj["metadata"]["name"]: obj for obj in listed.get("items") or ()}
        self._changed(dict(objects))
        self.trouble = None
        while True:
            events = self._cluster.watch(self._path, revision, allowWatchBookmarks="true", **self._selector)
            for event, obj in events:
                revision = obj["metadata"]["resourceVersion"]
                if event == "BOOKMARK":
                    continue
                objects[obj["metadata"]["name"]] = obj
                if event == "DELETED":
                    del objects[obj["metadata"]["name"]]
                self._changed(dict(objects))
            time.sleep(0.1)
