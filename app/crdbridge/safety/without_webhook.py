"""Versions that differ with no webhook between them. The apiserver then changes only `apiVersion`."""

from collections.abc import Iterator, Mapping
from itertools import permutations

from crdbridge.catalogue import Id
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.unknown_fields import UnknownFields
from crdbridge.state import records, versions
from crdbridge.state.live_crds import stored_objects
from crdbridge.state.managed_fields import entries_of, stale_versions
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, dig

_LOSSES = (Kind.FIELD_REMOVED, Kind.PRUNING_ENABLED)
_FIX = "serve converters for it, and give them to check with --app"
_SIGNS = {
    "Argo CD": ("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "argocd-controller"),
    "Flux": ("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "kustomize-controller"),
    "OLM": ("olm.managed",),
    "Helm": ("meta.helm.sh/release-name",),
}
"""The annotations, labels and field managers by which each tool is known. Helm never writes a CRD from a
chart's `crds` folder again, and gives that one no annotation."""


def differences_without_webhook(proposal: Proposal) -> Iterator[Finding]:
    if proposal.has_webhook:
        return
    new, found = proposal.new, dict[tuple[object, ...], Finding]()
    for source, target in permutations(proposal.served_or_stored, 2):
        if not objects_pass(new, source, target):
            continue
        before = _before(proposal, source, target)
        for change in between(new, source, target):
            harms = _is_new_harm(proposal, change, before, target)
            said = "would be pruned" if change.kind == Kind.FIELD_REMOVED else change.message
            key = (frozenset((source, target)), change.path, change.kind)
            if key not in found or (harms and found[key].severity != "error"):
                found[key] = proposal.finding(
                    Id.NO_WEBHOOK,
                    f"from {source} to {target}, with no webhook: {said}",
                    "error" if harms else "warning",
                    version=target,
                    path=render(change.path) or None,
                    fix=_FIX if harms else None,
                )
    yield from found.values()


def objects_pass(crd: Crd, source: str, target: str) -> bool:
    """A write goes to the storage version, and a read goes from there to a served one."""
    return target == crd.storage or (source == crd.storage and target in crd.served)


def _before(proposal: Proposal, source: str, target: str) -> list[Change] | None:
    """None unless the two were already in use with no webhook."""
    old = proposal.old
    if old is None or old.has_webhook:
        return None
    used = set(versions.served_or_stored(old))
    return between(old, source, target) if {source, target} <= used else None


def _is_new_harm(proposal: Proposal, change: Change, before: list[Change] | None, target: str) -> bool:
    """A stricter rule only refuses a write, in plain sight. A lost field or another type does harm unseen."""
    if before is None or proposal.old is None:
        return change.total or change.loses_data
    if change.kind in _LOSSES:
        storage = proposal.old.versions[proposal.old.storage].schema
        moved = target == proposal.new.storage != proposal.old.storage
        return moved and storage.at(change.path) is not None
    return change.total and not any(each.total and each.path == change.path for each in before)


def between(crd: Crd, source: str, target: str) -> list[Change]:
    """What `target` would do to an object that was written at `source`."""
    return changes(crd.versions[source].schema, crd.versions[target].schema)


def unlike_storage(crd: Crd) -> list[str]:
    """The versions that only a webhook can convert: their schemas differ from the storage version's."""
    storage = crd.storage
    return [name for name in crd.versions if between(crd, name, storage) or between(crd, storage, name)]


def needs_webhook(crd: Crd) -> bool:
    """By the CRD's own records."""
    return not set(unlike_storage(crd)).isdisjoint(versions.in_use(crd))


def webhook_still_needed(cluster: Cluster, live: Crd) -> Iterator[Finding]:
    differing = unlike_storage(live)
    uses = dict.fromkeys(versions.stored(live), "stored") | dict.fromkeys(live.served, "served")
    if set(differing) - uses.keys():
        for obj in stored_objects(cluster, live):
            uses = dict.fromkeys(stale_versions(obj, live), "named in managedFields") | uses
    if needed := [name for name in differing if name in uses]:
        reasons = ", and ".join(f"{name} is {uses[name]}" for name in needed)
        message = f"{reasons}, with another schema than the storage version {live.storage}"
        fix = fixes.without(live, needed, live.versions).as_fix()
        yield Finding.of(Id.WEBHOOK_NEEDED, live.name, message, fix=fix)


def would_be_pruned(cluster: Cluster, live: Crd, storage: str) -> Iterator[Finding]:
    """A rewrite drops each field that the storage version lacks."""
    if live.has_webhook:
        return
    message = f"{storage} has no place for it and there is no webhook, so a rewrite drops it"
    fix = "serve converters for this CRD, or give up the field with --allow rewrite-prunes"
    for version in versions.stored(live):
        if version != storage:
            for path, holder in _without_a_place(cluster, live, version, storage).items():
                place: Object = {"version": version, "path": path, "object": holder}
                yield Finding.of(Id.REWRITE_PRUNES, live.name, message, fix=fix, **place)


def _without_a_place(cluster: Cluster, live: Crd, version: str, storage: str) -> Mapping[str, str | None]:
    """Each path, with an object that has it. Where the version is not served, its schema says."""
    if version in live.served:
        return UnknownFields(live.versions[storage].schema, stored_objects(cluster, live, version)).holders
    found = between(live, version, storage)
    lost = [each for each in found if each.kind in _LOSSES or (each.total and each.loses_data)]
    return dict.fromkeys(render(each.path) for each in lost)


def undoes_unserving(live: Crd) -> str | None:
    """The tool that would serve again a version that needs the webhook, if there is one."""
    if records.RELEASE in live.annotations or not set(live.served) & set(unlike_storage(live)):
        return None
    labels = dig(live.raw, "metadata", "labels") or {}
    found = {*live.annotations, *labels, *(entry.get("manager") for entry in entries_of(live.raw))}
    return next((tool for tool, signs in _SIGNS.items() if found.intersection(signs)), None)


def manifest_would_undo(proposal: Proposal) -> Iterator[Finding]:
    if installer := undoes_unserving(proposal.live):
        message = (
            f"{installer} installs this CRD. If it does so again, {', '.join(proposal.withdrawn)} will be "
            "served with no webhook that works"
        )
        fix = "in its manifest, give those versions served: false and take spec.conversion out"
        yield proposal.finding(Id.MANIFEST_SERVES_AGAIN, message, fix=fix)
