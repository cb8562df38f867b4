"""The goal of `--crds observe`: to say which changes of a CRD would have been held, were they ours."""

from dataclasses import dataclass

from crdbridge.lifecycle.actions import Observe
from crdbridge.safety.proposal import Proposal
from crdbridge.state.crd_state import State
from crdbridge.state.replicas import READY
from crdbridge_converters.crd import Crd
from crdbridge_converters.registry import Registry


@dataclass(frozen=True)
class Observation:
    replica: str
    """This one's name."""
    registry: Registry
    known: Crd | None
    """The live CRD as this replica first saw it, or as it last passed."""
    is_file_judged: bool

    def plan(self, state: State, now: float) -> Observe | None:
        """OLM changes the CRD under the old replicas. An XRD changes after the new ones have started."""
        live, ready = state.crd, [name for name, each in state.replicas.items() if each.state == READY]
        if not live or not self.known or not live.established or self.replica != min(ready, default=None):
            return None
        if live.spec["versions"] != self.known.spec["versions"]:
            return Observe("this change of the CRD", Proposal(self.known, live))
        coming = Proposal(live, self.registry.crd, self.registry)
        return None if self.is_file_judged else Observe("this release's CRD", coming)
