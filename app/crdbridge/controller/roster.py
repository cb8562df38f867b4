"""This replica's Lease, and the others'."""

import math
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from crdbridge import logs
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError, ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from crdbridge.controller.settings import Settings
from crdbridge.upgrade.member import ANNOTATION, DRAINING, LABEL, Member, Members, members_of
from crdbridge_converters.values import Object, dig, encode

_CALL: dict[str, Any] = {"timeout": 5, "retries": 0}


class Roster:
    def __init__(self, cluster: Cluster, settings: Settings, me: Member, changed: Callable[[], None]) -> None:
        self.name = f"{settings.name[:52]}-{secrets.token_hex(5)}"
        self.me = me
        self._cluster, self._settings, self._changed = cluster, settings, changed
        self._selector = f"{LABEL}={settings.name}"
        self._written: Member | None = None
        self._left = False
        self._lock = threading.RLock()
        self._leases: dict[str, Object] = {}
        self._watched: Members = {}
        self._unchanged_since: dict[tuple[str, str], float] = {}
        self.mirror = Mirror(cluster, self._path(), self._follow, labelSelector=self._selector)

    def start(self) -> None:
        self.mirror.start()
        threading.Thread(target=self._beat, daemon=True).start()

    def watched(self) -> Members:
        """May lag."""
        return self._watched | {self.name: self.me}

    def listed(self) -> Members:
        found = self._cluster.request("GET", self._path(), labelSelector=self._selector, **_CALL)
        return members_of(found["items"]) | {self.name: self.me}

    def announce(self, **changes: Any) -> None:
        """On return, whoever lists the Leases sees it. After an error, the next renewal carries it."""
        with self._lock:
            draining = {"state": DRAINING} if self.me.state == DRAINING else {}
            self.me = replace(self.me, **changes | draining)
            if self.me != self._written:
                self._renew()

    def offer(self, crd: str, **changes: Any) -> None:
        with self._lock:
            self.announce(crds=self.me.crds | {crd: replace(self.me.crds[crd], **changes)})

    def leave(self) -> None:
        with self._lock, suppress(ClusterError):
            self._left = True
            self._cluster.request("DELETE", self._path(self.name), **_CALL)

    def _path(self, name: str | None = None) -> str:
        return urls.leases(self._settings.home, name)

    def _follow(self, leases: dict[str, Object]) -> None:
        before, self._leases = self._watched, leases
        self._watched = members_of(list(leases.values()))
        if self._watched != before:
            self._changed()

    def _renew(self) -> None:
        with self._lock:
            if self._left:
                return
            lease = {
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {
                    "name": self.name,
                    "labels": {LABEL: self._settings.name},
                    "annotations": {ANNOTATION: encode(self.me).decode()},
                },
                "spec": {
                    "holderIdentity": self._settings.identity,
                    "leaseDurationSeconds": math.ceil(self._settings.lease_duration),
                    "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
                },
            }
            self._written = None
            try:
                self._cluster.merge(self._path(self.name), lease, **_CALL)
            except ApiError as error:
                if error.code != 404:
                    raise
                self._cluster.create(self._path(), lease, **_CALL)
            self._written = self.me

    def _beat(self) -> None:
        interval = self._settings.lease_duration / 3
        renewed, trouble = time.monotonic(), ""
        while not self._left:
            time.sleep(interval / 5)
            try:
                began = time.monotonic()
                if began - renewed >= interval or self._written is None:
                    self._renew()
                    # Whatever delayed this renewal may have delayed the others'.
                    if time.monotonic() - renewed > 2 * interval:
                        self._unchanged_since = {}
                    renewed, trouble = began, ""
                self._reap()
            except ClusterError as error:
                self._unchanged_since = {}
                # A conflict means only that a Lease was renewed as we came to delete it.
                if str(error) != trouble and not (isinstance(error, ApiError) and error.code == 409):
                    trouble = str(error)
                    logs.warning("cannot keep the Leases; conversion goes on", error=trouble)

    def _reap(self) -> None:
        """By our own clock, and only while connected: after an outage every Lease looks expired."""
        now = time.monotonic()
        leases = {} if self.mirror.trouble else self._leases
        seen = {(name, lease["metadata"]["resourceVersion"]) for name, lease in leases.items()}
        self._unchanged_since = {key: self._unchanged_since.get(key, now) for key in seen}
        for (name, revision), since in self._unchanged_since.items():
            duration = dig(leases[name], "spec", "leaseDurationSeconds") or self._settings.lease_duration
            if name != self.name and now - since > duration:
                self._cluster.delete(self._path(name), revision)
