"""What a plan can ask for. These are plain data: `writes` and `rewriting` carry them out.

Each has a `description`, a `proposal` for the gate where it could do harm, and `outcome`: the state that it
should leave. A dry run and the simulation follow the outcomes instead of a cluster.
"""

from dataclasses import dataclass, replace

from crdbridge.lifecycle.crd_bodies import merged
from crdbridge.safety.proposal import Proposal
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object


@dataclass(frozen=True)
class Replace:
    """Create the CRD, or write the whole of it."""

    description: str
    proposal: Proposal | None
    body: Object
    """It names the resourceVersion that was planned on, so it cannot replace anything else."""
    creates_by_name: bool = False
    """For a role that names the CRD, and so allows no POST."""

    def outcome(self, state: State, now: float) -> State:
        return _after_write(state, self.body, now)


@dataclass(frozen=True)
class Patch:
    """Change a part of the CRD, with a JSON merge patch."""

    description: str
    proposal: Proposal | None
    crd: Crd
    """As it was planned on. The write fails if it has changed since."""
    patch: Object

    def outcome(self, state: State, now: float) -> State:
        return _after_write(state, merged(self.crd.raw, self.patch), now)


@dataclass(frozen=True)
class Rewrite:
    """Write every object again at the storage version, repair its managedFields, and record that."""

    description: str
    proposal: Proposal
    crd: Crd
    may_drop: bool = True
    """Leave a field without its owner, where nothing translates its path."""
    without_webhook: bool = False
    """Move the entries of served versions too, so that no write calls the webhook."""

    def outcome(self, state: State, now: float) -> State:
        annotations = {records.CLEANED: ",".join(versions.idle(self.crd)) or None}
        patch = {"metadata": {"annotations": annotations}, "status": {"storedVersions": [self.crd.storage]}}
        return replace(state, crd=Crd(merged(self.crd.raw, patch)), rewritten_at=now)


@dataclass(frozen=True)
class Wait:
    """Plan again after that long, or sooner if the state changes."""

    description: str
    seconds: float
    proposal: None = None

    def outcome(self, state: State, now: float) -> State:
        return state


Action = Replace | Patch | Rewrite | Wait


def _after_write(state: State, raw: Object, now: float) -> State:
    """The apiserver keeps the status, and adds the storage version to it."""
    before, written = state.crd, Crd(raw)
    stored = list(dict.fromkeys([*(before.stored_versions if before else ()), written.storage]))
    status = (before.raw.get("status", {}) if before else {}) | {"storedVersions": stored}
    metadata = {"uid": "", "generation": 1} | raw["metadata"]
    return state.followed_by(Crd(raw | {"metadata": metadata, "status": status}), now)
