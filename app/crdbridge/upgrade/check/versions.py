"""Changes to a CRD's names and versions."""

from collections.abc import Iterator
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.findings import Finding
from crdbridge.upgrade import records
from crdbridge.upgrade.check.upgrade import Upgrade
from crdbridge.v1beta1.modernizing import modernize
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, dig, show


def compare(upgrade: Upgrade, old: Crd) -> Iterator[Finding]:
    new = upgrade.new
    yield from _identity(upgrade, old)
    shared = [name for name in old.versions if name in new.versions]
    if not shared:
        message = f"it had {', '.join(old.versions)}, and now has only {', '.join(new.versions)}"
        fix = "keep an old version beside the new one for a release"
        yield upgrade.finding(Id.NO_SHARED_VERSION, "error", message, fix=fix)
    yield from _removals(upgrade, old)
    if old.storage != new.storage:
        message = f"is stored instead of {old.storage}, which cannot be removed until its objects migrate"
        yield upgrade.finding(
            Id.STORAGE_CHANGED, "info", message, version=new.storage, fix=upgrade.command("migrate")
        )
    for name in shared:
        if name in old.served and name not in new.served:
            message = "is no longer served, so clients and manifests that name it stop working"
            yield upgrade.finding(Id.VERSION_UNSERVED, "warning", message, version=name)
        elif name in old.served:
            yield from _endpoints(upgrade, old, name)
        matters = name in upgrade.stored or (name in old.served and name in new.served)
        for change in _schema_changes(old, new, name):
            severity = change.severity if matters else "warning"
            path = render(change.path) or None
            yield upgrade.finding(Id(change.kind), severity, change.message, version=name, path=path)


def _schema_changes(old: Crd, new: Crd, version: str) -> list[Change]:
    """What only restates a legacy schema in v1's terms is no change."""
    schema = new.versions[version].schema
    found = changes(old.versions[version].schema, schema)
    if not found or old.prunes or not new.prunes:
        return found
    restated = Crd(modernize(old).value).versions[version].schema
    real = {(change.kind, change.path) for change in changes(restated, schema)}
    starts = {path for id, path in real if id == Kind.PRUNING_ENABLED}
    return [
        change
        for change in found
        if (change.kind, change.path) in real
        or (
            change.kind == Kind.PRUNING_ENABLED
            and any(path[: len(change.path)] == change.path for path in starts)
        )
    ]


def _identity(upgrade: Upgrade, old: Crd) -> Iterator[Finding]:
    new = upgrade.new
    if old.namespaced != new.namespaced:
        before, after = ("Namespaced" if each.namespaced else "Cluster" for each in (old, new))
        yield upgrade.finding(Id.SCOPE_CHANGED, "error", f"the scope cannot go from {before} to {after}")
    for key in ("group", "kind", "plural"):
        before, after = getattr(old, key), getattr(new, key)
        if before and after and before != after:
            message = f"the {key} cannot go from {show(before)} to {show(after)}"
            yield upgrade.finding(Id.NAMES_CHANGED, "error", message)
    if old.kind == new.kind and (lost := _aliases(old) - _aliases(new)):
        message = f"it no longer answers to {', '.join(sorted(lost))}"
        yield upgrade.finding(Id.NAMES_CHANGED, "warning", message)


def _aliases(crd: Crd) -> set[str]:
    names = crd.spec.get("names") or {}
    lists = (names[key] for key in ("shortNames", "categories") if isinstance(names.get(key), list))
    implied = names.get("singular") or crd.kind.lower(), names.get("listKind") or f"{crd.kind}List"
    return {str(name) for each in (implied, *lists) for name in each}


def _removals(upgrade: Upgrade, old: Crd) -> Iterator[Finding]:
    for name in upgrade.removed:
        place = {"version": name, "fix": upgrade.retire(name)}
        uses = ["served"] * (name in old.served) + ["stored"] * (name in upgrade.stored)
        if uses:
            message = f"is removed while it is still {' and '.join(uses)}"
            yield upgrade.finding(Id.VERSION_REMOVED, "error", message, **place)
        elif not old.stored_versions and name not in records.listed(old, records.CLEANED):
            message = "is removed, which is safe only in a cluster that has migrated from it"
            yield upgrade.finding(Id.VERSION_REMOVED, "warning", message, **place)


def _setting(crd: Crd, version: str, key: str) -> Any:
    """A version's own, or the one that v1beta1 lets all versions share."""
    entry: Object = next((each for each in crd.spec.get("versions") or () if each["name"] == version), {})
    return entry.get(key) or crd.spec.get(key)


def _endpoints(upgrade: Upgrade, old: Crd, name: str) -> Iterator[Finding]:
    had, has = (crd.versions[name].has_status for crd in (old, upgrade.new))
    if had and not has:
        message = "the status subresource is removed, so writes to /status fail"
        yield upgrade.finding(Id.SUBRESOURCE_CHANGED, "error", message, version=name, path="status")
    elif has and not had:
        message = "the status subresource is new, so status is ignored unless it is written to /status"
        yield upgrade.finding(Id.SUBRESOURCE_CHANGED, "warning", message, version=name, path="status")
    before, after = (dig(_setting(crd, name, "subresources"), "scale") for crd in (old, upgrade.new))
    if isinstance(before, dict) and any(dig(after, key) != path for key, path in before.items()):
        message = f"the scale subresource {'names other fields' if after else 'is removed'}"
        yield upgrade.finding(Id.SUBRESOURCE_CHANGED, "error", message, version=name)
    for path in sorted(_selectors(old, name) - _selectors(upgrade.new, name)):
        message = "is no longer selectable, so lists and watches that select by it fail"
        yield upgrade.finding(Id.SELECTOR_REMOVED, "error", message, version=name, path=path)


def _selectors(crd: Crd, version: str) -> set[str]:
    listed = _setting(crd, version, "selectableFields")
    return {str(dig(each, "jsonPath")).lstrip(".") for each in listed} if isinstance(listed, list) else set()
