"""All that a plan may know, and the questions that plans ask of it."""

from dataclasses import dataclass, field, replace

from crdbridge.state import versions
from crdbridge.state.replicas import READY, STALLED, Replica, Replicas
from crdbridge.state.stanza import points_at
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import dig


@dataclass(frozen=True)
class State:
    """One CRD at one moment. Times are those of this process's monotonic clock."""

    name: str
    crd: Crd | None = None
    """None while the cluster has no such CRD."""
    replicas: Replicas = field(default_factory=dict)
    """The live ones."""
    versions_since: float = 0
    """Since when this process has seen the CRD's versions as they are."""
    rewritten_at: float | None = None
    """When it last wrote every object again, if it has since then."""
    has_rewritten_owners: bool = False

    @property
    def active(self) -> Replicas:
        """The replicas that take requests, or may come to. A stalled one holds nothing back."""
        return {name: replica for name, replica in self.replicas.items() if replica.state != STALLED}

    @property
    def ready(self) -> list[Replica]:
        return [replica for replica in self.replicas.values() if replica.state == READY]

    @property
    def is_sent_to_replicas(self) -> bool:
        """Does the CRD send its conversions to any of them, ready or not?"""
        return any(self.crd and points_at(self.crd, each.address) for each in self.replicas.values())

    @property
    def answering(self) -> list[Replica]:
        """The ready replicas that the CRD sends its conversions to."""
        return [each for each in self.ready if self.crd and points_at(self.crd, each.address)]

    @property
    def is_being_deleted(self) -> bool:
        return bool(self.crd and dig(self.crd.raw, "metadata", "deletionTimestamp"))

    def lacking(self, replica: Replica) -> list[str]:
        """The versions in use that the replica cannot convert."""
        return replica.lacks(self.name, versions.in_use(self.crd)) if self.crd else []

    def followed_by(self, crd: Crd | None, now: float) -> "State":
        """The state once the CRD has been read again."""
        if versions.may_have_changed(self.crd, crd):
            return replace(self, crd=crd, versions_since=now, rewritten_at=None)
        return replace(self, crd=crd)
