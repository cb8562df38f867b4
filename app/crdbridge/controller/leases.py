"""This replica's Lease, and the others'."""

import asyncio
import math
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from crdbridge import logs
from crdbridge.clock import Clock
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ClusterError, Conflict, NotFound
from crdbridge.cluster.client import Cluster
from crdbridge.cluster.mirror import Mirror
from crdbridge.controller.settings import Settings
from crdbridge.lifecycle.readiness import is_converted_by_another
from crdbridge.state.liveness import RENEWALS, Liveness
from crdbridge.state.replicas import ANNOTATION, DRAINING, LABEL, Replica, Replicas, replicas_of
from crdbridge.threads import off_loop
from crdbridge_converters.values import Object, encode

_CALL: dict[str, Any] = {"timeout": 5, "retries": 0}
_LONGEST_TICK = 0.25
_FRESH_SECONDS = 1
"""How long one list of the Leases serves, so that a flood of such reviews is no flood of lists."""


class Leases:
    """A replica counts as alive for as long as its Lease exists, since the others delete one that expires.
    `Liveness` says when that is, and which replicas still count though their Lease has vanished.

    Changes to our own are gathered, and one write carries all that were made since the last.
    """

    def __init__(
        self, cluster: Cluster, settings: Settings, me: Replica, changed: Callable[[], None]
    ) -> None:
        self.name = f"{settings.name[:52]}-{secrets.token_hex(5)}"
        self.me = me
        self._cluster, self._clock, self._settings, self._changed = cluster, cluster.clock, settings, changed
        self._selector = f"{LABEL}={settings.name}"
        self._editing, self._writing = threading.RLock(), threading.Lock()
        self._edits, self._edits_written = 1, 0
        self._has_left = False
        self._following = threading.Lock()
        """Guards the three below. It is never held during a call."""
        self._leases: list[Object] = []
        self._others: dict[str, Replica] = {}
        self._liveness = Liveness(self._clock, reads_stamps=False)
        self.mirror = Mirror(
            cluster, self._path(), self._follow, troubled=changed, labelSelector=self._selector
        )

    def start(self) -> None:
        self.mirror.start()
        threading.Thread(target=self._keep, name="leases", daemon=True).start()

    def watched(self) -> Replicas:
        """May lag."""
        return self._others | {self.name: self.me}

    def listed(self) -> Replicas:
        found = self._cluster.request("GET", self._path(), labelSelector=self._selector, **_CALL)
        with self._following:
            vanished = self._liveness.alive_without(found["items"])
        return replicas_of([*vanished, *found["items"]]) | {self.name: self.me}

    def announce(self, **changes: Any) -> None:
        """On return, whoever lists the Leases sees it. After an error, the next renewal carries it."""
        with self._editing:
            draining = {"state": DRAINING} if self.me.state == DRAINING else {}
            self._become(replace(self.me, **changes | draining))
        self.flush()

    def report(self, crd: str, **changes: Any) -> None:
        """It is written within a moment, or by the next `flush`."""
        with self._editing:
            report = replace(self.me.crds[crd], **changes)
            self._become(replace(self.me, crds=self.me.crds | {crd: report}))

    def flush(self) -> None:
        wanted = self._edits
        with self._writing:
            if self._edits_written < wanted:
                self._write()

    def leave(self) -> None:
        # Without this the others would take the Lease for one that was deleted under a live replica.
        with suppress(ClusterError):
            self.announce(state=DRAINING)
        with self._writing, suppress(ClusterError):
            self._has_left = True
            self._cluster.request("DELETE", self._path(self.name), **_CALL)

    def _become(self, me: Replica) -> None:
        if me != self.me:
            self.me = me
            self._edits += 1

    def _path(self, name: str | None = None) -> str:
        return urls.leases(self._settings.home, name)

    def _follow(self, leases: dict[str, Object]) -> None:
        if self.name not in leases:
            with self._editing:
                self._edits += 1  # Ours was deleted. The next flush creates it again.
        with self._following:
            self._leases = [lease for name, lease in leases.items() if name != self.name]
        self._count_others()

    def _count_others(self) -> None:
        with self._following:
            self._liveness.observe(self._leases)
            vanished = self._liveness.alive_without(self._leases)
            before, self._others = self._others, replicas_of([*vanished, *self._leases])
            has_changed = self._others != before
        if has_changed:
            self._changed()

    def _write(self) -> None:
        if self._has_left:
            return
        with self._editing:
            me, edits = self.me, self._edits
        renewed = datetime.fromtimestamp(self._clock.time(), UTC)
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": self.name,
                "labels": {LABEL: self._settings.name},
                "annotations": {ANNOTATION: encode(me).decode()},
            },
            "spec": {
                "holderIdentity": self._settings.identity,
                "leaseDurationSeconds": math.ceil(self._settings.lease_duration),
                "renewTime": renewed.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            },
        }
        self._edits_written = 0  # Until we know what became of this write.
        try:
            self._cluster.merge(self._path(self.name), lease, **_CALL)
        except NotFound:
            self._cluster.create(self._path(), lease, **_CALL)
        self._edits_written = edits

    def _keep(self) -> None:
        clock, interval = self._clock, self._settings.lease_duration / RENEWALS
        renewed, trouble = clock.monotonic(), ""
        while not self._has_left:
            clock.sleep(min(interval / 5, _LONGEST_TICK))
            try:
                began = clock.monotonic()
                if began - renewed >= interval:
                    with self._writing:
                        self._write()
                    # Whatever delayed this renewal may have delayed the others'.
                    if clock.monotonic() - renewed > 2 * interval:
                        self._restart_timing()
                    renewed, trouble = began, ""
                self.flush()
                self._delete_expired()
            except ClusterError as error:
                self._restart_timing()
                if str(error) != trouble:
                    trouble = str(error)
                    logs.warning("cannot keep the Leases; conversion goes on", error=trouble)

    def _restart_timing(self) -> None:
        with self._following:
            self._liveness.restart()

    def _delete_expired(self) -> None:
        """Only while connected: after an outage every Lease looks expired."""
        if self.mirror.trouble:
            self._restart_timing()
            return
        with self._following:
            self._liveness.observe(self._leases)
            expired = [lease["metadata"] for lease in self._leases if not self._liveness.is_alive(lease)]
            has_vanished_ones = len(self._others) > len(self._leases)
        if has_vanished_ones:
            self._count_others()
        for metadata in expired:
            with suppress(Conflict):  # It was renewed as we came to delete it.
                self._cluster.delete(self._path(metadata["name"]), metadata["resourceVersion"])


class Referral:
    """Whether a review that this replica cannot convert should be sent again, for another to answer."""

    def __init__(self, leases: Leases, clock: Clock) -> None:
        self._leases, self._clock = leases, clock
        self._listing: asyncio.Task[Replicas | None] | None = None
        self._listed_at = -math.inf

    async def another_may_convert(self, source: str, desired: str) -> bool:
        """Each is an apiVersion."""
        me = self._leases.me
        if is_converted_by_another(source, desired, me, self._leases.watched()):
            return True
        # A replica that has just woken gets its reviews before its watch has caught up.
        if self._listing is None or self._clock.monotonic() - self._listed_at > _FRESH_SECONDS:
            self._listing, self._listed_at = asyncio.create_task(self._list()), self._clock.monotonic()
        replicas = await asyncio.shield(self._listing)
        return replicas is None or is_converted_by_another(source, desired, me, replicas)

    async def _list(self) -> Replicas | None:
        try:
            return await off_loop(self._leases.listed)
        except ClusterError:
            return None
