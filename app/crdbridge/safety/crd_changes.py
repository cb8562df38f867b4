"""Changes to a CRD's names, versions and schemas, whatever objects there are."""

from collections.abc import Iterator

from crdbridge.catalogue import Id, Severity
from crdbridge.findings import Finding
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.state import records, stanza, versions
from crdbridge.v1beta1.modernizing import modernize
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.comparison.change import Change, Kind
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import dig, show


def crd_changes(proposal: Proposal) -> Iterator[Finding]:
    old, new = proposal.old, proposal.new
    if old is None:
        yield proposal.finding(Id.CRD_NEW, "is new, so there is nothing to compare it with")
        return
    yield from _identity(proposal, old)
    shared = [name for name in old.versions if name in new.versions]
    if not shared:
        message = f"it had {', '.join(old.versions)}, and now has only {', '.join(new.versions)}"
        fix = fixes.without(old, old.versions, new.versions).as_fix()
        yield proposal.finding(Id.NO_SHARED_VERSION, message, fix=fix)
    yield from _removals(proposal, old)
    yield from _without_steps(proposal, old)
    if old.storage != new.storage:
        message = f"is stored instead of {old.storage}, which cannot be removed until its objects migrate"
        fix = fixes.as_shell(fixes.command("migrate", new))
        yield proposal.finding(Id.STORAGE_CHANGED, message, version=new.storage, fix=fix)
    for name in shared:
        if name in old.served and name not in new.served:
            message = "is no longer served, so clients and manifests that name it stop working"
            yield proposal.finding(Id.VERSION_UNSERVED, message, version=name)
        elif name in old.served:
            yield from _endpoints(proposal, old, name)
        matters = name in proposal.stored or (name in old.served and name in new.served)
        for change in _schema_changes(old, new, name):
            severity = change.severity if matters else "warning"
            path = render(change.path) or None
            yield proposal.finding(Id(change.kind), change.message, severity, version=name, path=path)


def _schema_changes(old: Crd, new: Crd, version: str) -> list[Change]:
    """What only restates a legacy schema in v1's terms is no change."""
    schema = new.versions[version].schema
    found = changes(old.versions[version].schema, schema)
    if not found or old.prunes or not new.prunes:
        return found
    restated = Crd(modernize(old).value).versions[version].schema
    real = {(change.kind, change.path) for change in changes(restated, schema)}
    starts = {path for id, path in real if id == Kind.PRUNING_ENABLED}
    # Pruning may start further down than it seemed to.
    real |= {(Kind.PRUNING_ENABLED, path[:depth]) for path in starts for depth in range(len(path))}
    return [change for change in found if (change.kind, change.path) in real]


def _identity(proposal: Proposal, old: Crd) -> Iterator[Finding]:
    new = proposal.new
    if old.namespaced != new.namespaced:
        before, after = ("Namespaced" if each.namespaced else "Cluster" for each in (old, new))
        yield proposal.finding(Id.SCOPE_CHANGED, f"the scope cannot go from {before} to {after}")
    for key in ("group", "kind", "plural"):
        before, after = getattr(old, key), getattr(new, key)
        if before and after and before != after:
            message = f"the {key} cannot go from {show(before)} to {show(after)}"
            yield proposal.finding(Id.NAMES_CHANGED, message)
    if old.kind == new.kind and (lost := _aliases(old) - _aliases(new)):
        message = f"it no longer answers to {', '.join(sorted(lost))}"
        yield proposal.finding(Id.NAMES_CHANGED, message, "warning")


def _aliases(crd: Crd) -> set[str]:
    names = crd.spec.get("names") or {}
    lists = (names[key] for key in ("shortNames", "categories") if isinstance(names.get(key), list))
    implied = names.get("singular") or crd.kind.lower(), names.get("listKind") or f"{crd.kind}List"
    return {str(name) for each in (implied, *lists) for name in each}


def _removals(proposal: Proposal, old: Crd) -> Iterator[Finding]:
    for name in proposal.removed:
        severity: Severity = "error"
        if name not in versions.in_use(old):
            continue
        if uses := _uses(old, name):
            message = f"is removed while it is still {uses}"
        elif not old.stored_versions:
            severity = "warning"
            message = "is removed, which is safe only in a cluster that has migrated from it"
        elif records.OWNER in old.annotations:
            message = "is removed before a migration has recorded that no managedFields name it"
        else:
            continue  # Replicas go by that record alone. With no owner, reading the objects takes its place.
        fix = fixes.without(old, [name], proposal.new.versions).as_fix()
        yield proposal.finding(Id.VERSION_REMOVED, message, severity, version=name, fix=fix)


def _without_steps(proposal: Proposal, old: Crd) -> Iterator[Finding]:
    """To its objects, a version that stays in the CRD but is not converted is as good as removed."""
    if proposal.pipeline is None:
        return
    used = versions.served_or_stored(old) if proposal.offline else versions.in_use(old)
    for name in used:
        if name in proposal.new.versions and name not in proposal.pipeline.versions:
            message = f"has no step, while it is still {_uses(old, name) or 'in use'}"
            fix = fixes.out_of_use(old, [name]).as_fix()
            yield proposal.finding(Id.VERSION_REMOVED, message, version=name, fix=fix)


def _uses(crd: Crd, version: str) -> str:
    uses = {"served": crd.served, "stored": versions.stored(crd)}
    return " and ".join(use for use, names in uses.items() if version in names)


def _endpoints(proposal: Proposal, old: Crd, name: str) -> Iterator[Finding]:
    had, has = (crd.versions[name].has_status for crd in (old, proposal.new))
    if had and not has:
        message = "the status subresource is removed, so writes to /status fail"
        yield proposal.finding(Id.SUBRESOURCE_CHANGED, message, version=name, path="status")
    elif has and not had:
        message = "the status subresource is new, so status is ignored unless it is written to /status"
        yield proposal.finding(Id.SUBRESOURCE_CHANGED, message, "warning", version=name, path="status")
    before, after = (crd.versions[name].scale for crd in (old, proposal.new))
    if any(dig(after, key) != path for key, path in before.items()):
        message = f"the scale subresource {'names other fields' if after else 'is removed'}"
        yield proposal.finding(Id.SUBRESOURCE_CHANGED, message, version=name)
    for path in sorted(_selectors(old, name) - _selectors(proposal.new, name)):
        message = "is no longer selectable, so lists and watches that select by it fail"
        yield proposal.finding(Id.SELECTOR_REMOVED, message, version=name, path=path)


def _selectors(crd: Crd, version: str) -> set[str]:
    listed = crd.setting(version, "selectableFields")
    return {str(dig(each, "jsonPath")).lstrip(".") for each in listed} if isinstance(listed, list) else set()


def bundle_gap(proposal: Proposal, evidence: Evidence) -> Iterator[Finding]:
    """OLM replaces a CRD before it starts the new pods, so for a while the old ones convert the new CRD."""
    old, new = proposal.old, proposal.new
    if old is None or not (evidence.is_for_olm or stanza.injector(old) == stanza.OLM):
        return
    for name in versions.served_or_stored(new):
        if name not in (evidence.converted_today or old.versions):
            failing = "every write" if name == new.storage else "each request at this version"
            message = f"the running pods cannot convert it, so {failing} fails until the new pods are ready"
            fix = (
                f"split the bundle. First ship the converters for {name}, and a CRD that has it with served: "
                "false and storage: false. Then ship this CRD, in a bundle that no upgrade skips to"
            )
            yield proposal.finding(Id.BUNDLE_GAP, message, version=name, fix=fix)
