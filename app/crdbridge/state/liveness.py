"""Whether a replica is alive: it is, until its Lease has gone unrenewed for the Lease's duration.

A replica says that it is draining before it deletes its Lease. If a Lease vanishes without that, someone
else deleted it and the replica may still be answering, so it counts as alive for one more duration.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from crdbridge.clock import Clock
from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.state.replicas import DRAINING, LABEL, Replicas, replica_of, replicas_of
from crdbridge_converters.values import Object, dig

RENEWALS = 3
"""How often a replica renews its Lease in one duration."""
CLOCK_SKEW = 60
_USUAL_DURATION = 15


@dataclass(frozen=True)
class _Renewal:
    lease: Object
    at: float
    """By our own monotonic clock."""
    has_vanished: bool = False


class Liveness:
    """Times each Lease from the last renewal that we saw, so that differing clocks do not matter.

    A Lease that we see for the first time counts as just renewed. That suits a replica, which can wait, and
    which must expire nobody after an outage. A command cannot wait, so it `reads_stamps`: it takes the
    Lease's own `renewTime` until it has seen a renewal.
    """

    def __init__(self, clock: Clock, *, reads_stamps: bool) -> None:
        self._clock, self._reads_stamps = clock, reads_stamps
        self._renewals: dict[str, _Renewal] = {}

    def observe(self, leases: list[Object]) -> None:
        """Give it every Lease that there is."""
        vanished = {lease["metadata"]["uid"]: self._vanishing(lease) for lease in self.alive_without(leases)}
        self._renewals = vanished | {lease["metadata"]["uid"]: self._last_renewal(lease) for lease in leases}

    def alive_without(self, leases: Iterable[Object]) -> list[Object]:
        """The observed Leases that are not among these, and still count as alive."""
        places = set(map(_place, leases))
        missing = [each.lease for each in self._renewals.values() if _place(each.lease) not in places]
        return [lease for lease in missing if self.is_alive(lease) and replica_of(lease).state != DRAINING]

    def restart(self) -> None:
        """Count each as just renewed, after a time in which we could not have seen renewals."""
        now = self._clock.monotonic()
        self._renewals = {uid: replace(each, at=now) for uid, each in self._renewals.items()}

    def is_alive(self, lease: Object) -> bool:
        """Of a Lease that was observed."""
        return self._silence(lease) <= _duration(lease)

    def seconds_to_be_sure(self, lease: Object) -> float:
        """How long to wait for a renewal of a Lease that may only seem expired, since clocks differ."""
        overdue = self._silence(lease) - _duration(lease)
        return 1.5 * min(_duration(lease), CLOCK_SKEW) / RENEWALS if 0 < overdue < CLOCK_SKEW else 0

    def _silence(self, lease: Object) -> float:
        return self._clock.monotonic() - self._renewals[lease["metadata"]["uid"]].at

    def _vanishing(self, lease: Object) -> _Renewal:
        known = self._renewals[lease["metadata"]["uid"]]
        # One that was about to expire was deleted for that, by a replica that saw it expire a moment sooner.
        was_expiring = self._silence(lease) > _duration(lease) * (RENEWALS - 1) / RENEWALS
        at = known.at if known.has_vanished or was_expiring else self._clock.monotonic()
        return _Renewal(lease, at, has_vanished=True)

    def _last_renewal(self, lease: Object) -> _Renewal:
        stamp, now = dig(lease, "spec", "renewTime"), self._clock.monotonic()
        known = self._renewals.get(lease["metadata"]["uid"])
        if known and dig(known.lease, "spec", "renewTime") == stamp:
            return _Renewal(lease, known.at)
        if known or not self._reads_stamps:
            return _Renewal(lease, now)
        age = abs(self._clock.time() - datetime.fromisoformat(stamp).timestamp()) if stamp else math.inf
        return _Renewal(lease, now - age)


def _place(lease: Object) -> tuple[str | None, str]:
    """A Lease that is created again has another uid, and the same place."""
    return lease["metadata"].get("namespace"), lease["metadata"]["name"]


def _duration(lease: Object) -> float:
    return float(dig(lease, "spec", "leaseDurationSeconds") or _USUAL_DURATION)


class LiveLeases:
    """The last replica to be killed leaves its Lease behind, so not every Lease is a replica's."""

    def __init__(self, clock: Clock, list_leases: Callable[[], list[Object]]) -> None:
        self._clock, self._list_leases = clock, list_leases
        self._liveness = Liveness(clock, reads_stamps=True)
        self._has_read = False

    @classmethod
    def of_installation(cls, cluster: Cluster, namespace: str, name: str) -> "LiveLeases":
        selector = f"{LABEL}={name}"
        return cls(cluster.clock, lambda: list(cluster.items(urls.leases(namespace), labelSelector=selector)))

    def read(self) -> list[Object]:
        leases = self._observed()
        if not self._has_read:
            self._has_read = True
            if doubt := max(map(self._liveness.seconds_to_be_sure, leases), default=0):
                self._clock.sleep(doubt)
                leases = self._observed()
        alive = [lease for lease in leases if self._liveness.is_alive(lease)]
        return alive + self._liveness.alive_without(leases)

    def replicas(self) -> Replicas:
        return replicas_of(self.read())

    def _observed(self) -> list[Object]:
        leases = self._list_leases()
        self._liveness.observe(leases)
        return leases
