"""What a new CRD would do to the objects, those in files and those that a cluster holds."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crdbridge.catalogue import Id, Severity
from crdbridge.findings import Finding
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.safety.time_limit import in_time
from crdbridge.state import versions
from crdbridge.state.live_crds import stored_objects
from crdbridge.state.managed_fields import stale_versions, version_in, without_entries
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.cel_rules import compiles, has_rules, uncompilable_rules, unevaluated_rules
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.paths import render
from crdbridge_converters.schema.pruning import as_decoded, dropped_nulls, prune
from crdbridge_converters.schema.validation import keyword_violations, scale_violations, violations
from crdbridge_converters.values import Object, clone, name_of

_BY_SCHEMA = (Id.OBJECT_REJECTED, Id.OBJECT_PRUNED, Id.OBJECT_ALREADY_INVALID)


class _Admission(NamedTuple):
    """What the apiserver would do to one object at one version."""

    admitted: Object
    """The object, pruned and with its defaults."""
    pruned: list[str]
    refused: dict[str, str]
    """Why, by path."""


_NOT_JUDGED = _Admission({}, [], {})


def could_harm(proposal: Proposal) -> bool:
    """If not, there is no need to read the objects."""
    old, new = proposal.old, proposal.new
    if old is None:
        return False
    if old.versions.keys() != new.versions.keys() or proposal.moves_storage:
        return True
    if (old.has_webhook and not proposal.has_webhook) or set(new.served) - set(old.served):
        return True
    return any(_is_stricter(old, new, name) for name in new.versions)


def _is_stricter(old: Crd, new: Crd, version: str) -> bool:
    before, after = old.versions[version], new.versions[version]
    return after.scale not in ({}, before.scale) or bool(changes(before.schema, after.schema))


def harm_to_stored(proposal: Proposal, evidence: Evidence) -> Iterator[Finding]:
    cluster, live = evidence.reachable, proposal.live
    first = versions.for_reading(live)
    if first is None:
        yield proposal.finding(Id.OBJECTS_UNREAD, "no version is served, so no object was judged", "warning")
        return
    yield from harm_to(proposal, evidence, stored_objects(cluster, live), also_judged_at=live.versions)
    if proposal.pipeline or not (live.has_webhook and proposal.has_webhook):
        return
    # With no converters at hand, the cluster's own webhook shows the objects at the other versions.
    for version in live.served:
        is_unjudged = version != first and version in proposal.served_or_stored
        if is_unjudged and _is_stricter(live, proposal.new, version):
            found = harm_to(proposal, evidence, stored_objects(cluster, live, version))
            yield from (each for each in found if each.id in _BY_SCHEMA and each.version == version)


def harm_to(
    proposal: Proposal, evidence: Evidence, objects: Iterable[Object], also_judged_at: Iterable[str] = ()
) -> Iterator[Finding]:
    """`also_judged_at` is the versions at which the same objects are judged apart from this."""
    seen = set()
    for obj in objects:
        seen.add(version_in(obj))
        yield from in_time(obj, list, _OneObject(proposal, evidence, obj).findings())
        yield from managed_at_removed_versions(proposal, obj)
    unseen = [name for name in proposal.served_or_stored if name not in {*seen, *also_judged_at}]
    if seen and unseen and proposal.has_webhook and not proposal.pipeline:
        message = f"the objects were not judged at {', '.join(unseen)}, which takes the converters"
        yield proposal.finding(Id.OBJECTS_NOT_CONVERTED, message, fix="crdbridge check --app APP")


def managed_at_removed_versions(proposal: Proposal, obj: Object) -> Iterator[Finding]:
    for version in sorted(stale_versions(obj, proposal.new).intersection(proposal.removed)):
        message = "names the removed version, so every server-side apply of the object would fail"
        fix = fixes.without(proposal.live, [version], proposal.new.versions).as_fix()
        place = {"object": name_of(obj), "version": version, "path": "metadata.managedFields"}
        yield proposal.finding(Id.OBJECT_MANAGED_FIELDS, message, None, fix=fix, **place)


def rules_left_out(proposal: Proposal) -> Iterator[Finding]:
    """The CEL rules by which only a dry run can judge an object."""
    for name, version in proposal.new.versions.items():
        for each in uncompilable_rules(version.schema):
            path, fix = render(each.place) or None, "crdbridge check --exact"
            yield proposal.finding(Id.CEL_NOT_EVALUATED, each.message, version=name, path=path, fix=fix)


class _OneObject:
    """Judged at its own version, and at each one that it can be brought to."""

    def __init__(self, proposal: Proposal, evidence: Evidence, obj: Object) -> None:
        self._proposal, self._sandbox, self._shows_values = proposal, evidence.sandbox, evidence.shows_values
        self._version, self._obj = version_in(obj), without_entries(obj)

    def findings(self) -> Iterator[Finding]:
        """A fault that several versions share is given once, as an error if it is one at any."""
        found: dict[tuple[str, str | None], Finding] = {}
        for finding in (*self._at_each_version(), *self._in_carry()):
            kind = Id.OBJECT_REJECTED if finding.id == Id.OBJECT_ALREADY_INVALID else finding.id
            earlier = found.get((kind, finding.path))
            if earlier is None or (finding.severity == "error" and earlier.severity != "error"):
                found[kind, finding.path] = finding
        yield from found.values()

    def _finding(
        self, id: Id, message: str, version: str, path: str | None, severity: Severity | None = None
    ) -> Finding:
        # Whoever accepts that a value disappears need not accept again that it is pruned.
        also = (Id.VALUE_DISAPPEARS.value,) if id == Id.OBJECT_PRUNED else ()
        place = {"object": name_of(self._obj), "version": version, "path": path or None}
        return self._proposal.finding(id, message, severity, also_waived_by=also, **place)

    def _at_each_version(self) -> Iterator[Finding]:
        proposal, new, obj = self._proposal, self._proposal.new, self._obj
        if self._version in new.versions:
            admission = self._admit(new, self._version, obj)
            yield from self._harm(self._version, obj, admission)
            obj = admission.admitted
        if proposal.has_webhook and not proposal.pipeline:
            return
        for target in new.versions:
            if target == self._version or target not in (*new.served, new.storage):
                continue
            view = obj | {"apiVersion": f"{new.group}/{target}"}
            try:
                if proposal.pipeline:
                    view = proposal.pipeline.convert(clone(obj), target)
            except ConversionError as error:
                yield self._unconvertible(target, error)
            else:
                yield from self._harm(target, view, self._admit(new, target, view))

    def _admit(self, crd: Crd, version: str, obj: Object) -> _Admission:
        schema, admitted = crd.versions[version].schema, clone(obj)
        pruned = [render(place) for place in prune(schema, admitted)]
        schema.apply_defaults(admitted)
        # A dry run has the last word on CEL.
        broken = keyword_violations(schema, admitted) if self._sandbox else violations(schema, admitted)
        if scale := crd.versions[version].scale:
            broken += scale_violations(scale, as_decoded(schema, admitted))
        refused = {
            render(each.place): each.message if self._shows_values else f"breaks {each.keyword}"
            for each in reversed(broken)
        }
        if self._sandbox:
            refused = self._sandbox.dry_run(crd, version, admitted) | refused
        return _Admission(admitted, pruned, dict(sorted(refused.items())))

    def _unconvertible(self, target: str, error: ConversionError) -> Finding:
        old = self._proposal.old
        is_new = old is None or target not in old.versions or self._is_newly_stored(target)
        path = error.path if self._shows_values else error.public_path
        cause = error.cause(self._shows_values)
        return self._finding(Id.OBJECT_UNCONVERTIBLE, cause, target, path, None if is_new else "warning")

    def _is_newly_stored(self, version: str) -> bool:
        return self._proposal.moves_storage and version == self._proposal.new.storage

    def _admission_today(self, version: str, obj: Object) -> _Admission:
        old = self._proposal.old
        return self._admit(old, version, obj) if old and version in old.versions else _NOT_JUDGED

    def _unevaluated(self, version: str, admission: _Admission) -> Iterator[Finding]:
        schema = self._proposal.new.versions[version].schema
        if self._sandbox or admission.refused or not has_rules(schema):
            return
        for each in unevaluated_rules(schema, as_decoded(schema, admission.admitted)):
            if compiles(each.rule):
                message = each.message if self._shows_values else "a CEL rule was not evaluated"
                yield self._finding(Id.CEL_NOT_EVALUATED, message, version, render(each.place))

    def _harm(self, version: str, view: Object, admission: _Admission) -> Iterator[Finding]:
        proposal, old, new = self._proposal, self._proposal.old, self._proposal.new
        yield from self._unevaluated(version, admission)
        pruned = list(admission.pruned)
        if old and version in old.versions:
            nulls = dropped_nulls(old.versions[version].schema, new.versions[version].schema, view)
            pruned += map(render, nulls)
        if not pruned and not admission.refused:
            return
        own = there = self._admission_today(self._version, self._obj)
        if version != self._version:
            loses_webhook = old and old.has_webhook and not proposal.has_webhook
            there = _NOT_JUDGED if loses_webhook else self._admission_today(version, view)
        for path in pruned:
            # A field that a version merely hid is lost once that version is stored.
            if path not in own.pruned and (self._is_newly_stored(version) or path not in there.pruned):
                yield self._finding(Id.OBJECT_PRUNED, "would be pruned", version, path)
        # Conversion moves fields, so there is no telling which old fault a new one is.
        untraceable = own.refused and proposal.pipeline and there is _NOT_JUDGED
        for path, reason in admission.refused.items():
            if untraceable or path in own.refused or path in there.refused:
                yield self._finding(Id.OBJECT_ALREADY_INVALID, reason, version, path)
            elif version in proposal.served_or_stored:
                yield self._finding(Id.OBJECT_REJECTED, reason, version, path)
            else:
                yield self._finding(Id.OBJECT_REJECTED, reason, version, path, "warning")

    def _in_carry(self) -> Iterator[Finding]:
        old, new = self._proposal.old, self._proposal.new
        for entry in entries_in(self._obj):
            version, path = entry.version, render(entry.field)
            if entry.op != "set" or not old or version not in old.versions:
                continue
            if version not in new.versions:
                message = "is carried for the removed version, and can no longer be read"
                yield self._finding(Id.OBJECT_CARRIED, message, version, path)
                continue
            before, after = (crd.versions[version].schema.at(entry.field) for crd in (old, new))
            if before and not after:
                message = "is carried in an annotation, and would have no field to return to"
                yield self._finding(Id.OBJECT_PRUNED, message, version, path)
