"""The goal of `detach`: a CRD with no webhook and no owner."""

from dataclasses import dataclass

from crdbridge.lifecycle.actions import Patch
from crdbridge.lifecycle.crd_bodies import merged
from crdbridge.lifecycle.plan import Step
from crdbridge.safety.proposal import Proposal
from crdbridge.state import records
from crdbridge.state.crd_state import State
from crdbridge.state.stanza import INJECTORS
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object


def without_webhook(detached: str) -> Object:
    """As a merge patch. `detached` is the value of that record."""
    annotations = dict.fromkeys((records.OWNER, *INJECTORS)) | {records.DETACHED: detached}
    return {
        "metadata": {"annotations": annotations},
        "spec": {"conversion": {"strategy": "None", "webhook": None}},
    }


@dataclass(frozen=True)
class Detachment:
    def plan(self, state: State, now: float) -> Step:
        crd = state.crd
        if crd is None:
            return None
        patch = without_webhook("true")
        detached = Crd(merged(crd.raw, patch))
        if not crd.has_webhook and detached.annotations == crd.annotations:
            return None
        return Patch("take the webhook out", Proposal(crd, detached, live=True, from_file=False), crd, patch)
