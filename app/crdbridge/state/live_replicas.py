"""Reading the live replicas, for a command."""

from collections.abc import Callable

from crdbridge.clock import Clock
from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.state.liveness import Liveness
from crdbridge.state.replicas import LABEL, Replicas, replicas_of
from crdbridge_converters.values import Object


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
