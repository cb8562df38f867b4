"""Telling the replicas what a CRD will prune, before it is written.

One that heard of it only afterwards would pass such a field on, where it should have carried it.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ClusterError
from crdbridge.cluster.client import Cluster
from crdbridge.lifecycle.actions import Amend, ApplyCrd
from crdbridge.lifecycle.crd_bodies import merged
from crdbridge.safety.proposal import Proposal
from crdbridge.state.records import PRUNING, Pruning
from crdbridge.state.replicas import STALLED, Replicas
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.schema.node import PRESERVE
from crdbridge_converters.values import Object, encode

_NESTED = ("items", "additionalProperties")
_PATIENCE_SECONDS = 30
_LIFETIME_SECONDS = 300
"""Its writer may be killed before it can take it back."""


def after_notice(cluster: Cluster, action: ApplyCrd, replicas: Callable[[], Replicas]) -> ApplyCrd:
    """The action on the CRD as it is once every replica carries what the action will prune."""
    live, new, clock = action.proposal.old, action.proposal.new.schemas, cluster.clock
    if live is None or not live.has_webhook or len(live.versions) == 1:
        return action
    patches = {name: _taken(old.raw, new[name].raw) for name, old in live.schemas.items() if name in new}
    if not any(patches.values()):
        return action
    notice = Pruning(clock.time() + _LIFETIME_SECONDS, patches)
    body = {"metadata": {"annotations": {PRUNING: encode(notice).decode()}}}
    live = Crd(Amend("give notice of pruning", Proposal(live, live), body).write(cluster))
    deadline = clock.monotonic() + _PATIENCE_SECONDS
    while releases := {
        each.release or "unknown"
        for each in replicas().values()
        if each.state != STALLED and live.name in each.crds and each.crds[live.name].pruning != notice.until
    }:
        if clock.monotonic() > deadline:
            with suppress(ClusterError):
                cluster.merge(urls.crds(live.name), {"metadata": {"annotations": {PRUNING: None}}})
            raise CrdbridgeError(
                f"{live.name} stays as it is: replicas of release {', '.join(sorted(releases))} have not "
                "confirmed that they carry the fields that it would prune. Those of crdbridge 0.1.0 cannot"
            )
        clock.sleep(0.2)
    body = merged(action.body, {"metadata": {"resourceVersion": live.revision}})
    return replace(action, proposal=replace(action.proposal, old=live), body=body)


def as_noticed(live: Crd, notice: Pruning) -> Crd:
    entries = [
        merged(entry, {"schema": {"openAPIV3Schema": notice.patches.get(entry["name"], {})}})
        for entry in live.spec["versions"]
    ]
    return Crd(live.raw | {"spec": live.spec | {"versions": entries}})


def _taken(old: Object, new: Object) -> Object:
    """A merge patch that takes from a schema the fields that `new` has no place for."""
    had, kept = old.get("properties") or {}, new.get("properties") or {}
    fields: Object = {
        name: patch for name in had if name in kept and (patch := _taken(had[name], kept[name]))
    }
    if not new.get(PRESERVE) and not new.get("additionalProperties"):
        fields |= dict.fromkeys(had.keys() - kept.keys())
    if any(old.get(key) and not new.get(key) for key in (PRESERVE, *_NESTED)):
        return dict.fromkeys(old) | new | {"properties": kept | fields}
    nested = {
        key: _taken(old[key], new[key]) for key in _NESTED if type(old.get(key)) is type(new.get(key)) is dict
    }
    return {key: patch for key, patch in (nested | {"properties": fields}).items() if patch}
