"""The goal of `apply`: the cluster's CRD is a file's."""

from dataclasses import dataclass

from crdbridge.lifecycle.actions import Replace
from crdbridge.lifecycle.crd_bodies import conversion_after, replacement
from crdbridge.safety.proposal import Proposal
from crdbridge.state.crd_state import State
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import dig


@dataclass(frozen=True)
class FileApplied:
    """It takes one write. Only the apiserver can say whether that changes anything."""

    file: Crd

    def plan(self, state: State, now: float) -> Replace:
        live = state.crd
        if live and dig(live.raw, "metadata", "deletionTimestamp"):
            raise CrdbridgeError(f"{live.name} is being deleted. Apply it once it has gone")
        body = replacement(self.file, live)
        body["spec"]["conversion"] = conversion_after(self.file, live)
        return Replace("write the CRD", Proposal(live, Crd(body), live=True), body)
