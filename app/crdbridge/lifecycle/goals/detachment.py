"""The goals of `detach`: a CRD with no webhook and no owner, for good or until a reinstall."""

from dataclasses import dataclass

from crdbridge.lifecycle.actions import Amend, MoveEveryManager, RemoveWebhook, RewriteToUnserve, Unserve
from crdbridge.lifecycle.crd_bodies import merged, rearranged
from crdbridge.lifecycle.goals.migration import rewriting, with_replicas_help
from crdbridge.lifecycle.loop import Planned
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.without_webhook import needs_webhook, undoes_unserving, unlike_storage
from crdbridge.state import records, stanza, versions
from crdbridge.state.crd_state import State
from crdbridge.state.stanza import INJECTORS
from crdbridge_converters.crd import Crd
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import Object

_LAST_WRITES_SECONDS = 5
"""For writes at a version that is no longer served. A later one only leaves a managedFields entry, which
the gate looks for before the webhook goes."""


def without_webhook(detached: str) -> Object:
    """As a merge patch. `detached` is the value of that record."""
    annotations = dict.fromkeys((records.OWNER, *INJECTORS)) | {records.DETACHED: detached}
    return {
        "metadata": {"annotations": annotations},
        "spec": {"conversion": {"strategy": "None", "webhook": None}},
    }


@dataclass(frozen=True)
class Detachment:
    """For good."""

    def plan(self, state: State, now: float) -> Planned:
        crd = state.crd
        if crd is None:
            return None
        patch = without_webhook("true")
        detached = Crd(merged(crd.raw, patch))
        if not crd.has_webhook and detached.annotations == crd.annotations:
            return None
        return RemoveWebhook("take the webhook out", Proposal(crd, detached), patch)


@dataclass(frozen=True)
class Unserving:
    """Objects stay usable with no webhook, until one is installed again.

    Only the migration needs the webhook to answer. Every later step works with it gone.
    """

    settle: float
    registry: Registry | None = None

    def plan(self, state: State, now: float) -> Planned:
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
        rest, is_in_use = Proposal(crd, final), needs_webhook(crd)
        is_migrated = versions.stored(crd) == [crd.storage]

        if is_in_use and not is_migrated:
            rewrite = RewriteToUnserve(rewriting(crd), rest)
            return with_replicas_help(rewrite, state, now, self.settle, self.registry)
        if differing and crd.storage not in crd.served:
            # Until then no object can be read without the webhook, by the gate either.
            with_storage = rearranged(crd, crd.versions, {*crd.served, crd.storage}, crd.storage)
            return Amend(f"serve {crd.storage}", rest, _serving(crd, with_storage, detached))
        if going:
            return Unserve(f"stop serving {', '.join(going)}", rest, _serving(crd, final, detached))
        # The record of a migration is not trusted alone: a restored backup brings old entries back.
        is_unchecked = bool(differing) and is_migrated and crd.has_webhook and state.rewritten_at is None
        if is_in_use or is_unchecked:
            rewrite = MoveEveryManager(f"move managedFields to {crd.storage}", rest)
            settle = min(self.settle, _LAST_WRITES_SECONDS)
            return with_replicas_help(rewrite, state, now, settle, self.registry)
        if not crd.has_webhook and final.annotations == crd.annotations:
            return None
        return RemoveWebhook("take the webhook out", rest, last_patch)


def _serving(crd: Crd, changed: Crd, detached: str) -> Object:
    """The same write tells the running replicas not to undo it, and later ones what to serve again."""
    unserved = {*records.listed(crd, records.UNSERVED), *crd.served} - set(changed.served)
    annotations = {
        records.DETACHED: detached,
        records.UNSERVED: ",".join(name for name in crd.versions if name in unserved) or None,
        records.CLEANED: ",".join(versions.cleaned(crd)) or None,
    }
    return {"metadata": {"annotations": annotations}, "spec": {"versions": changed.spec["versions"]}}


def why_left_alone(live: Crd | None, owner: str) -> str | None:
    """Why an uninstall must not detach the CRD, with nobody there to ask.

    `owner` is the installation's NAMESPACE/NAME, which the chart gives to its Service too.
    """
    if live is None:
        return "the cluster does not have it"
    recorded = live.annotations.get(records.OWNER)
    if recorded and recorded != owner:
        return f"it belongs to {recorded}"
    names_our_service = live.has_webhook and stanza.target(stanza.client_config(live)) == owner
    if not names_our_service and (not recorded or records.is_detached_for_good(live)):
        return f"it does not use the webhook of {owner}"
    if installer := undoes_unserving(live):
        return (
            f"{installer} installs it, and would serve its versions again. It still names this webhook, so "
            f"its objects cannot be applied. Reinstall, or once {installer} no longer applies it, run: "
            f"crdbridge detach {live.name} --unserve"
        )
    return None
