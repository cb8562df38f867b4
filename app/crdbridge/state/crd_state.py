"""All that a plan may know."""

from dataclasses import dataclass, field, replace

from crdbridge.state import versions
from crdbridge.state.replicas import Replicas
from crdbridge_converters.crd import Crd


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

    def followed_by(self, crd: Crd | None, now: float) -> "State":
        """The state once the CRD has been read again."""
        if versions.may_have_changed(self.crd, crd):
            return replace(self, crd=crd, versions_since=now, rewritten_at=None)
        return replace(self, crd=crd)
