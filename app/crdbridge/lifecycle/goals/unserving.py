"""The goal of `detach --unserve`: objects that are usable with no webhook, until one is installed again."""

from dataclasses import dataclass, replace

from crdbridge.lifecycle.actions import Patch, Rewrite
from crdbridge.lifecycle.crd_bodies import merged, rearranged
from crdbridge.lifecycle.goals.detachment import without_webhook
from crdbridge.lifecycle.goals.migration import with_replicas_help
from crdbridge.lifecycle.plan import Step
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.without_webhook import unlike_storage
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge_converters.crd import Crd
from crdbridge_converters.registry import Registry

_LAST_WRITES_SECONDS = 5
"""For writes at a version that is no longer served. A later one only leaves a managedFields entry, which
the gate looks for before the webhook goes."""


@dataclass(frozen=True)
class Unserving:
    """Only the migration needs the webhook to answer. Every later step works with it gone."""

    settle: float
    registry: Registry | None = None

    def plan(self, state: State, now: float) -> Step:
        crd = state.crd
        if crd is None:
            return None
        differing = set(unlike_storage(crd))
        going = [name for name in crd.served if name in differing]
        served = {*crd.served, crd.storage} - differing
        # A CRD that was detached for good stays so.
        detached = crd.annotations.get(records.DETACHED, records.UNTIL_REINSTALL)
        last_patch = without_webhook(detached)
        final = rearranged(Crd(merged(crd.raw, last_patch)), crd.versions, served, crd.storage)
        # The gate judges the whole of what is left, so nothing is begun that cannot be finished.
        rest = Proposal(crd, final, live=True, from_file=False, rewrites=True, until_reinstall=True)
        is_in_use = bool(differing & set(versions.in_use(crd)))
        is_migrated = versions.stored(crd) == [crd.storage]

        if is_in_use and not is_migrated:
            rewrite = Rewrite(f"rewrite every object at {crd.storage}, and trim storedVersions", rest, crd)
            return with_replicas_help(rewrite, state, now, self.settle, self.registry)
        if differing and crd.storage not in crd.served:
            # Until then no object can be read without the webhook, by the gate either.
            with_storage = rearranged(crd, crd.versions, {*crd.served, crd.storage}, crd.storage)
            return _serving(f"serve {crd.storage}", None, crd, with_storage, detached)
        if going:
            return _serving(f"stop serving {', '.join(going)}", rest, crd, final, detached)
        # The record of a migration is not trusted alone: a restored backup brings old entries back.
        is_unchecked = bool(differing) and is_migrated and crd.has_webhook and state.rewritten_at is None
        if is_in_use or is_unchecked:
            rewrite = Rewrite(f"move managedFields to {crd.storage}", rest, crd, without_webhook=True)
            settle = min(self.settle, _LAST_WRITES_SECONDS)
            return with_replicas_help(rewrite, state, now, settle, self.registry)
        if not crd.has_webhook and final.annotations == crd.annotations:
            return None
        return Patch("take the webhook out", replace(rest, rewrites=False), crd, last_patch)


def _serving(description: str, rest: Proposal | None, crd: Crd, changed: Crd, detached: str) -> Patch:
    """The same write tells the running replicas not to undo it, and later ones what to serve again."""
    unserved = {*records.listed(crd, records.UNSERVED), *crd.served} - set(changed.served)
    annotations = {
        records.DETACHED: detached,
        records.UNSERVED: ",".join(name for name in crd.versions if name in unserved) or None,
        records.CLEANED: ",".join(versions.cleaned(crd)) or None,
    }
    patch = {"metadata": {"annotations": annotations}, "spec": {"versions": changed.spec["versions"]}}
    return Patch(description, rest, crd, patch)
