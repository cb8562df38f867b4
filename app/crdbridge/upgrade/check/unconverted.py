"""Versions that differ with no webhook between them. The apiserver then changes only `apiVersion`."""

from collections.abc import Iterator
from itertools import permutations

from crdbridge.catalogue import Id
from crdbridge.findings import Finding
from crdbridge.upgrade.check.upgrade import Upgrade
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.paths import render

_LOSSES = (Kind.FIELD_REMOVED, Kind.PRUNING_ENABLED)
_FIX = "serve converters for it, and give them to check with --app"


def differences(upgrade: Upgrade) -> Iterator[Finding]:
    """Each version is compared with the storage version, which every read and write passes through."""
    new, found = upgrade.new, dict[tuple[object, ...], Finding]()
    for source, target in permutations(upgrade.in_use, 2):
        if target != new.storage and (source != new.storage or target not in new.served):
            continue
        before = _before(upgrade, source, target)
        for change in _between(new, source, target):
            harms = _is_new_harm(upgrade, change, before, target)
            said = "would be pruned" if change.kind == Kind.FIELD_REMOVED else change.message
            key = (frozenset((source, target)), change.path, change.kind)
            if key not in found or (harms and found[key].severity != "error"):
                found[key] = upgrade.finding(
                    Id.NO_WEBHOOK,
                    "error" if harms else "warning",
                    f"from {source} to {target}, with no webhook: {said}",
                    version=target,
                    path=render(change.path) or None,
                    fix=_FIX if harms else None,
                )
    yield from found.values()


def _between(crd: Crd, source: str, target: str) -> list[Change]:
    return changes(crd.versions[source].schema, crd.versions[target].schema)


def _before(upgrade: Upgrade, source: str, target: str) -> list[Change] | None:
    """None unless the two were already in use with no webhook."""
    old = upgrade.old
    if old is None or old.has_webhook:
        return None
    used = {*old.served, *upgrade.stored} & old.versions.keys()
    return _between(old, source, target) if {source, target} <= used else None


def _is_new_harm(upgrade: Upgrade, change: Change, before: list[Change] | None, target: str) -> bool:
    """A stricter rule only refuses a write, in plain sight. A lost field or another type does harm unseen."""
    if before is None or upgrade.old is None:
        return change.total or (change.kind in (*_LOSSES, Kind.TYPE_CHANGED) and change.severity == "error")
    if change.kind in _LOSSES:
        storage = upgrade.old.versions[upgrade.old.storage].schema
        moved = target == upgrade.new.storage != upgrade.old.storage
        return moved and storage.at(change.path) is not None
    return change.total and not any(each.total and each.path == change.path for each in before)
