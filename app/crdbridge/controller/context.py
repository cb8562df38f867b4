"""What the parts of one replica share."""

from dataclasses import dataclass, replace

from crdbridge.cluster.client import Cluster
from crdbridge.controller.hold_reports import HoldReports
from crdbridge.controller.leases import Leases
from crdbridge.controller.settings import Settings
from crdbridge.controller.watched_crd import WatchedCrd
from crdbridge.state.crd_state import State
from crdbridge.state.replicas import DRAINING


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    settings: Settings
    leases: Leases
    holds: HoldReports
    crds: dict[str, WatchedCrd]

    @property
    def is_draining(self) -> bool:
        return self.leases.me.state == DRAINING

    def state_of(self, name: str) -> State:
        """As the watches have it."""
        return replace(self.crds[name].state, replicas=self.leases.watched())
