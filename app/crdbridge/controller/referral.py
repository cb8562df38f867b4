"""Whether a review that this replica cannot convert should be sent again, for another to answer."""

import asyncio
import math

from crdbridge.clock import Clock
from crdbridge.cluster.api_errors import ClusterError
from crdbridge.controller.blocking import off_loop
from crdbridge.controller.leases import Leases
from crdbridge.lifecycle.readiness import is_converted_by_another
from crdbridge.state.replicas import Replicas

_FRESH_SECONDS = 1
"""How long one list of the Leases serves, so that a flood of such reviews is no flood of lists."""


class Referral:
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
