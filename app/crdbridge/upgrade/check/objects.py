"""What an upgrade would do to an object."""

from collections.abc import Iterator

from crdbridge.catalogue import Id, Severity
from crdbridge.findings import Finding
from crdbridge.upgrade.check.faults import DryRun, Faults, dropped_nulls, faults
from crdbridge.upgrade.check.upgrade import Upgrade
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, clone, dig, name_of


class Subject:
    """One object, judged at its own version and at each one that it can be brought to."""

    def __init__(self, upgrade: Upgrade, obj: Object, dry_run: DryRun | None) -> None:
        self._upgrade, self._dry_run = upgrade, dry_run
        self._version = str(obj["apiVersion"]).rpartition("/")[2]
        metadata = dict(obj.get("metadata") or {})
        self._managers = metadata.pop("managedFields", None)
        self._obj = obj | {"metadata": metadata}

    def findings(self) -> Iterator[Finding]:
        """A fault that several versions share is given once, as an error if it is one at any."""
        found: dict[tuple[object, ...], Finding] = {}
        for finding in (*self._at_each_version(), *self._leftovers()):
            rejected = finding.id in (Id.OBJECT_REJECTED, Id.OBJECT_ALREADY_INVALID)
            key = (
                rejected or finding.id,
                finding.path,
                finding.id == Id.OBJECT_MANAGED_FIELDS and finding.version,
            )
            if key not in found or (finding.severity == "error" != found[key].severity):
                found[key] = finding
        yield from found.values()

    def _finding(self, id: Id, severity: Severity, message: str, **place: str | None) -> Finding:
        return self._upgrade.finding(id, severity, message, object=name_of(self._obj), **place)

    def _at_each_version(self) -> Iterator[Finding]:
        upgrade, new, obj = self._upgrade, self._upgrade.new, self._obj
        targets = [name for name in new.versions if name in (*new.served, new.storage)]
        if self._version in new.versions:
            now = faults(new, self._version, obj, self._dry_run)
            yield from self._harm(self._version, obj, now)
            obj = now.admitted
        for target in (name for name in targets if name != self._version):
            if upgrade.pipeline:
                try:
                    view = upgrade.pipeline.convert(clone(obj), target)
                except ConversionError as error:
                    yield self._unconvertible(target, error)
                    continue
            elif upgrade.has_webhook:
                return
            else:
                view = obj | {"apiVersion": f"{new.group}/{target}"}
            yield from self._harm(target, view, faults(new, target, view, self._dry_run))

    def _unconvertible(self, target: str, error: ConversionError) -> Finding:
        old, new = self._upgrade.old, self._upgrade.new
        is_new = old is None or target not in old.versions or target == new.storage != old.storage
        error.subject, path, error.path = None, error.path, None
        severity: Severity = "error" if is_new else "warning"
        return self._finding(Id.OBJECT_UNCONVERTIBLE, severity, str(error), version=target, path=path)

    def _before(self, version: str, obj: Object) -> Faults:
        old = self._upgrade.old
        return faults(old, version, obj, self._dry_run) if old and version in old.versions else _NONE

    def _harm(self, version: str, view: Object, now: Faults) -> Iterator[Finding]:
        upgrade, old, new = self._upgrade, self._upgrade.old, self._upgrade.new
        pruned = list(now.pruned)
        if old and version in old.versions:
            pruned += dropped_nulls(old.versions[version].schema, new.versions[version].schema, view)
        if not pruned and not now.refused:
            return
        own = there = self._before(self._version, self._obj)
        if version != self._version:
            unhooked = old and old.has_webhook and not upgrade.has_webhook
            there = _NONE if unhooked else self._before(version, view)
        # A field that a version merely hid is lost once that version is stored.
        newly_stored = old and version == new.storage != old.storage
        for path in pruned:
            if path not in own.pruned and (newly_stored or path not in there.pruned):
                yield self._finding(Id.OBJECT_PRUNED, "error", "would be pruned", version=version, path=path)
        # Conversion moves fields, so there is no telling which old fault a new one is.
        untraceable = own.refused and upgrade.pipeline and there is _NONE
        for path, reason in now.refused.items():
            place = {"version": version, "path": path or None}
            if untraceable or path in own.refused or path in there.refused:
                yield self._finding(Id.OBJECT_ALREADY_INVALID, "warning", reason, **place)
            elif version not in upgrade.in_use:
                yield self._finding(Id.OBJECT_REJECTED, "warning", reason, **place)
            else:
                yield self._finding(Id.OBJECT_REJECTED, "error", reason, **place)

    def _leftovers(self) -> Iterator[Finding]:
        """What the object's metadata holds of other versions."""
        upgrade, old, new = self._upgrade, self._upgrade.old, self._upgrade.new
        managers = self._managers if isinstance(self._managers, list) else ()
        named = [dig(entry, "apiVersion") for entry in managers]
        for version in (name for name in upgrade.removed if f"{new.group}/{name}" in named):
            message = "names the removed version, so every server-side apply of the object would fail"
            place = {"version": version, "path": "metadata.managedFields", "fix": upgrade.retire(version)}
            yield self._finding(Id.OBJECT_MANAGED_FIELDS, "error", message, **place)
        for entry in entries_in(self._obj):
            if entry.op != "set" or not old or entry.version not in old.versions:
                continue
            place = {"version": entry.version, "path": render(entry.field)}
            if entry.version not in new.versions:
                message = "is carried for the removed version, and can no longer be read"
                yield self._finding(Id.OBJECT_CARRIED, "warning", message, **place)
                continue
            had, has = (crd.versions[entry.version].schema.at(entry.field) for crd in (old, new))
            if had and not has:
                message = "is carried in an annotation, and would have no field to return to"
                yield self._finding(Id.OBJECT_PRUNED, "error", message, **place)


_NONE = Faults({}, [], {})
