"""Versions that differ with no webhook between them. The apiserver then changes only `apiVersion`."""

from collections.abc import Iterator
from itertools import permutations

from crdbridge.catalogue import Id
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Proposal
from crdbridge.state import versions
from crdbridge.state.live_crds import stored_objects
from crdbridge.state.managed_fields import stale_versions
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.paths import render

_LOSSES = (Kind.FIELD_REMOVED, Kind.PRUNING_ENABLED)
_FIX = "serve converters for it, and give them to check with --app"


def differences_without_webhook(proposal: Proposal) -> Iterator[Finding]:
    """Each version is compared with the storage version, which every read and write passes through."""
    new, found = proposal.new, dict[tuple[object, ...], Finding]()
    for source, target in permutations(proposal.served_or_stored, 2):
        if target != new.storage and (source != new.storage or target not in new.served):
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
    return [
        name for name in crd.versions if between(crd, name, crd.storage) or between(crd, crd.storage, name)
    ]


def webhook_still_needed(cluster: Cluster, live: Crd) -> Iterator[Finding]:
    differing = unlike_storage(live)
    uses = dict.fromkeys(versions.stored(live), "stored") | dict.fromkeys(live.served, "served")
    if set(differing) - uses.keys():
        for obj in stored_objects(cluster, live):
            uses = dict.fromkeys(stale_versions(obj, live), "named in managedFields") | uses
    if needed := [name for name in differing if name in uses]:
        reasons = ", and ".join(f"{name} is {uses[name]}" for name in needed)
        message = f"{reasons}, with another schema than the storage version {live.storage}"
        yield Finding.of(
            Id.WEBHOOK_NEEDED, live.name, message, fix=fixes.without(live, needed, live.versions).as_fix()
        )
