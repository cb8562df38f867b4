"""Whether a replica is alive: it is, until its Lease has gone unrenewed for the Lease's duration."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from crdbridge.clock import Clock
from crdbridge_converters.values import Object, dig

RENEWALS = 3
"""How often a replica renews its Lease in one duration."""
CLOCK_SKEW = 60
_USUAL_DURATION = 15


@dataclass(frozen=True)
class _Renewal:
    stamp: str | None
    at: float
    """By our own monotonic clock."""


class Liveness:
    """Times each Lease from the last renewal that we saw, so that differing clocks do not matter.

    A Lease that we see for the first time counts as just renewed. That suits a replica, which can wait, and
    which must expire nobody after an outage. A command cannot wait, so it `reads_stamps`: it takes the
    Lease's own `renewTime` until it has seen a renewal.
    """

    def __init__(self, clock: Clock, *, reads_stamps: bool) -> None:
        self._clock, self._reads_stamps = clock, reads_stamps
        self._renewals: dict[str, _Renewal] = {}

    def observe(self, leases: Iterable[Object]) -> None:
        """Give it every Lease that there is."""
        self._renewals = {lease["metadata"]["uid"]: self._last_renewal(lease) for lease in leases}

    def is_alive(self, lease: Object) -> bool:
        """Of a Lease that was observed."""
        return self._silence(lease) <= _duration(lease)

    def seconds_to_be_sure(self, lease: Object) -> float:
        """How long to wait for a renewal of a Lease that may only seem expired, since clocks differ."""
        overdue = self._silence(lease) - _duration(lease)
        return 1.5 * min(_duration(lease), CLOCK_SKEW) / RENEWALS if 0 < overdue < CLOCK_SKEW else 0

    def _silence(self, lease: Object) -> float:
        return self._clock.monotonic() - self._renewals[lease["metadata"]["uid"]].at

    def _last_renewal(self, lease: Object) -> _Renewal:
        stamp, now = dig(lease, "spec", "renewTime"), self._clock.monotonic()
        known = self._renewals.get(lease["metadata"]["uid"])
        if known and known.stamp == stamp:
            return known
        if known or not self._reads_stamps:
            return _Renewal(stamp, now)
        age = abs(self._clock.time() - datetime.fromisoformat(stamp).timestamp()) if stamp else math.inf
        return _Renewal(stamp, now - age)


def _duration(lease: Object) -> float:
    return float(dig(lease, "spec", "leaseDurationSeconds") or _USUAL_DURATION)
