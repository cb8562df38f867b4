"""What one write must become, so that it does what it would on a CRD with one version.

A conversion sees only the new object, and none is called at the storage version. Admission sees both objects.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from crdbridge.state.managed_fields import LAST_APPLIED, entries_of, without_entries
from crdbridge.webhook.owners import Owners
from crdbridge_converters.carry.annotations import Carried, take_prefixed
from crdbridge_converters.carry.entry import GIVEN_UP, INCOMPLETE, PREFIX, Entry, digest, entries_in, kind_of
from crdbridge_converters.carry.outlines import OUTLINE, Outline
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import CEL
from crdbridge_converters.schema.paths import Path, generic, select, walk
from crdbridge_converters.schema.transition_rules import refused_changes
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, Place, clone, dig, name_of, same

Entries = dict[str, Entry]
"""By annotation."""
_UNDECLARED = "crdbridge: a carried value has changed"


class Write:
    """`old` is None for a create. Both objects are at the client's version, and neither is changed."""

    def __init__(
        self, pipeline: Pipeline, old: Object | None, sent: Object, manager: str, to_status: bool
    ) -> None:
        self._pipeline, self._manager, self._to_status = pipeline, manager, to_status
        self._old = old or {"metadata": {}}
        self._version = str(pipeline.crd.version_of(sent))
        self._sent = self._with_emptied_objects(sent)
        self._owners = Owners(pipeline, self._old, self._sent)
        self.warnings: list[str] = []
        """For the client."""

    def corrected(self) -> Object:
        """Raises ConversionError, if the write is to be refused."""
        try:
            new: Object = clone(self._sent)
            given_up: list[str] = []
            if self._to_status:
                given_up = self._status_given_up()
                self._expect_no_stale_status()
                # The apiserver ignores the annotations, but has worked out managedFields from them.
                kept = {key: text for key, text in _carry_of(self._old).items() if key not in given_up}
                new = _with_carry(new, kept)
                if not dig(self._old, "metadata", "annotations"):
                    new["metadata"].pop("annotations", None)
            else:
                new = self._with_right_values(new)
            if entries := self._owners.after(new, may_reset=not self._to_status):
                new["metadata"]["managedFields"] = entries
            else:
                new["metadata"].pop("managedFields", None)
            if given_up:
                new["status"] = (new.get("status") or {}) | {GIVEN_UP: given_up}
        except ConversionError as error:
            error.subject = f"{self._pipeline.crd.kind} {name_of(self._sent)}"
            raise
        return new

    def _with_emptied_objects(self, sent: Object) -> Object:
        """An apply leaves `null` where it removed an object's last field. Carried fields keep that object."""
        nulls = [place for place, value in walk(without_entries(sent)) if value is None]
        applied = [each.get("fieldsV1") for each in entries_of(sent) if each.get("manager") == self._manager]
        for place in nulls:
            # So do defaults that it sets, which were not carried through its manager's earlier version.
            if any(dig(fields, *(f"f:{name}" for name in place)) for fields in applied) or self._has_default(
                place
            ):
                sent = clone(sent)
                dig(sent, *place[:-1])[place[-1]] = {}
        for version in self._carried_for(sent) if nulls else ():
            with suppress(ConversionError):
                returned, sent = self._convert(self._convert(sent, version), self._version), clone(sent)
                for place in nulls:
                    if dig(returned, *place) == {}:
                        dig(sent, *place[:-1])[place[-1]] = {}
        return sent

    def _has_default(self, place: Place) -> bool:
        """Does the stored object have one in there? No annotation shows it, and no manager gave it up."""
        storage, path = self._pipeline.storage, generic(place)
        for direction in self._pipeline.route_between(self._version, storage):
            path = direction.follow(path)
        node = self._pipeline.schemas[storage].at(path)
        if not node or not node.has_defaults or not self._old.get("kind"):
            return False
        stored = self._convert(self._old, storage)
        self._pipeline.schemas[storage].apply_defaults(stored)
        fields = [field for each in select(stored, path) if isinstance(each, dict) for field in each.items()]
        return any(
            name in node.properties and node.properties[name].is_default(value) for name, value in fields
        )

    def _carried_for(self, *objects: Object) -> list[str]:
        """The other versions that these have carried values of."""
        named = {entry.version for obj in objects for entry in entries_in(obj)}
        return [each for each in self._pipeline.versions if each in named and each != self._version]

    def _with_right_values(self, new: Object) -> Object:
        if dig(self._old, "metadata", "labels", INCOMPLETE):
            # The client never saw all of the object. The conversion's error names the version to use.
            self._convert(self._old, self._pipeline.storage)
        unapplied = self._finish_client_side_apply(new)
        is_carrying = self._pipeline.registry.carry and (_carry_of(self._old) or _carry_of(new))
        if self._has_status(self._version) and (is_carrying or new != self._sent):
            # The apiserver does this too, but after admission.
            new = _with_status_of(self._old, new)
        return self._with_right_carry(new, unapplied) if is_carrying else new

    def _with_right_carry(self, new: Object, unapplied: set[str]) -> Object:
        """What the client wrote counts, unless it is status. What it left out stays, unless it meant that."""
        before, sent = _entries(self._old), _entries(new)
        written = {
            key: entry for key, entry in sent.items() if entry != before.get(key) and self._may_write(entry)
        }
        # An item of a keyless list changes its annotations' names when it is edited.
        restated = {(entry.version, entry.field) for entry in written.values() if entry.in_keyless_list}
        removed = {*unapplied, *self._owners.given_up_by_apply(self._manager, None, before.keys() - sent)}
        emptied = {key for key, text in _carry_of(new).items() if not text}
        removed |= emptied
        removed |= {
            key for key in before.keys() - sent if (before[key].version, before[key].field) in restated
        }
        old = self._fresh_old or self._old
        kept = {
            key: entry
            for key, entry in _entries(old).items()
            if key not in removed or not self._may_write(entry)
        }
        if sent.keys() & before.keys() and (kept.keys() & before.keys()) - sent.keys():
            self.warnings.append("removed carry annotations were put back. To drop one, set it to ''")
        if written:
            old = _with_carry(old, _carry_of(old) | self._written_outlines(new))
        result = self._with_entries(new, old, kept | written)
        if written:
            self._expect_valid(result, self._with_entries(new, old, kept), written)
        if self._fresh_old and self._old.get("kind") and (written or removed):
            result = self._as_an_edit(result, _with_carry(new, _carry_of(old)))
        # An object that cannot be converted may take several writes to mend.
        result = self._refreshed(result) if self._fresh_old else result
        # An emptied one stays so, or a second call of the hook for this write would put them back.
        return _with_carry(
            result, _carry_of(result) | dict.fromkeys((emptied & before.keys()) - kept.keys(), "")
        )

    def _written_outlines(self, new: Object) -> dict[str, str]:
        """An outline says which item of a keyless list has which entry, so it is written with them."""
        found = {}
        for key, text in _carry_of(new).items() - _carry_of(self._old).items():
            with suppress(msgspec.DecodeError, RecursionError):
                outline = msgspec.json.decode(text, type=Outline)
                if key == OUTLINE + digest([outline.version, outline.path], 20) and self._may_write(outline):
                    found[key] = text
        return found

    def _has_status(self, version: str) -> bool:
        known = self._pipeline.crd.versions.get(version)
        return known is None or known.has_status

    def _may_write(self, carried: Entry | Outline) -> bool:
        return carried.path[:1] != ("status",) or not self._has_status(carried.version)

    def _convert(self, obj: Object, version: str) -> Object:
        return self._pipeline.convert(clone(without_entries(obj)), version)

    def _with_entries(self, obj: Object, old: Object, entries: Entries) -> Object:
        """What this release cannot read cannot be judged, so it stays as the old object has it."""
        if entries == _entries(old):
            return _with_carry(obj, _carry_of(old))
        crd = self._pipeline.crd
        carried = Carried(kind_of(crd.kind, crd.group), self._pipeline.newest_format)
        carried.take_from({"annotations": _carry_of(old)})
        for version in {entry.version for entry in carried.entries()}:
            carried.take(version)
        for key, entry in entries.items():
            carried.add(entry, key)
        others = _with_carry(obj, {})["metadata"].get("annotations", {})
        annotations = carried.added_to(others)
        if not entries:
            take_prefixed({"annotations": annotations}, "annotations", OUTLINE)
        return _with_carry(obj, annotations)

    def _refreshed(self, obj: Object) -> Object:
        """With the annotations that a write at their own version would leave: none whose parent is gone."""
        if not self._pipeline.registry.carry:
            return obj
        for version in self._carried_for(obj):
            if version != self._pipeline.storage:
                there = self._convert(obj, version)
                if dig(there, "metadata", "labels", INCOMPLETE):
                    # Any other cause, such as its size, does not stand against a write at this version.
                    self._pipeline.expect_unambiguous(obj)
                else:
                    obj = _with_carry(obj, _carry_of(self._convert(there, self._version)))
        return obj

    @cached_property
    def _fresh_old(self) -> Object | None:
        """It may have been stored while there was no hook. None if it cannot be converted."""
        with suppress(ConversionError):
            return self._refreshed(self._old)
        return None

    def _expect_valid(self, result: Object, without: Object, written: Entries) -> None:
        """The apiserver validates an object only at the version at which it is written."""
        for version in sorted({entry.version for entry in written.values()}):
            if not self._pipeline.route_between(self._version, version):
                continue
            known = self._violations(without, version)
            with suppress(ConversionError):
                known += self._violations(self._old, version)
            if broken := [each for each in self._violations(result, version) if each not in known]:
                place, keyword, _ = broken[0]
                reason = f"a carry annotation gives a value that breaks {keyword} of {version}"
                raise self._refusal(reason, version, place)

    def _refusal(self, reason: str, version: str, path: Path) -> ConversionError:
        error = ConversionError.plain(reason).at(*path)
        self._pipeline.route_between(self._version, version)[-1].place(error)
        return error

    def _as_an_edit(self, result: Object, unedited: Object) -> Object:
        """To the apiserver, a carried value's change is one of metadata, which no rule binds or counts."""
        for version in self._carried_for(self._old, result):
            schema = self._pipeline.schemas[version]
            old, without, new = (self._convert(each, version) for each in (self._old, unedited, result))
            for each in (old, without, new):
                schema.apply_defaults(each)
                del each["metadata"]
            known = list(refused_changes(schema, old, without))
            for place, rule in refused_changes(schema, old, new):
                if (place, rule) not in known:
                    reason = f"this changes a carried value, which breaks {CEL} of {version}"
                    raise self._refusal(reason, version, generic(place))
            if not same(without, new) and not self._pipeline.schemas[self._version].child(_UNDECLARED):
                # The apiserver raises `generation` for this field, and then prunes it.
                result = result | {_UNDECLARED: True}
        return result

    def _violations(self, obj: Object, version: str) -> list[tuple[Path, str, str]]:
        schema, converted = self._pipeline.schemas[version], self._convert(obj, version)
        schema.apply_defaults(converted)
        return [(generic(each.place), each.keyword, each.message) for each in violations(schema, converted)]

    def _status_given_up(self) -> list[str]:
        """The annotations that the conversion to the storage version is to drop. Raises if there is none."""
        before = _entries(self._old)
        missing = {key for key in before.keys() - _entries(self._sent) if before[key].path[0] == "status"}
        given_up = sorted(self._owners.given_up_by_apply(self._manager, "status", missing))
        # Where the schema takes any field, it would be validated.
        is_pruned = not self._pipeline.schemas[self._version].at(("status", GIVEN_UP))
        if not given_up or (self._version != self._pipeline.storage and is_pruned):
            return given_up
        as_stored = _with_carry(self._sent, _carry_of(self._old))
        for version in self._carried_for(self._old):
            if not same(*(self._convert(each, version).get("status") for each in (self._sent, as_stored))):
                reason = (
                    f"this apply gives up fields that only {version} has, and the status subresource cannot "
                    f"change carried values. Apply the status without them at {version} first"
                )
                raise self._refusal(reason, version, before[min(missing)].field)
        return []

    def _expect_no_stale_status(self) -> None:
        """The apiserver takes only the status from this write, so its annotations cannot be corrected."""
        if not self._fresh_old or _carry_of(self._fresh_old) == _carry_of(self._old):
            return
        as_stored, as_meant = (
            self._refreshed(_with_status_of(self._sent, each)) for each in (self._old, self._fresh_old)
        )
        if _entries(as_stored) != _entries(as_meant):
            stored, fresh = _carry_of(self._old), _carry_of(self._fresh_old)
            stale = min((key for key in stored if stored[key] != fresh.get(key)), default=min(stored))
            reason = (
                "values that were carried for a deleted or edited part of the status would go to the wrong "
                f"place, and a write to /status cannot remove them. Remove the annotation {stale} first"
            )
            raise ConversionError.plain(reason, "status")

    def _finish_client_side_apply(self, new: Object) -> set[str]:
        """Removes what the last `kubectl apply` set and this one does not. Returns the carried part of that.

        kubectl compares the two texts as they are, so it misses what has another path at this version.
        """
        texts = [dig(each, "metadata", "annotations", LAST_APPLIED) for each in (self._old, new)]
        # `kubectl apply set-last-applied` names no manager, and changes no field.
        if not (all(texts) and texts[0] != texts[1] and self._manager):
            return set()
        try:
            last, this = (msgspec.json.decode(text, type=Object) for text in texts)
            last["metadata"] = {part: dig(last, "metadata", part) or {} for part in ("labels", "annotations")}
            converted = self._convert(last, self._version)
        except (msgspec.DecodeError, RecursionError, ConversionError):
            self.warnings.append(f"{LAST_APPLIED} cannot be converted, so this apply may remove too little")
            return set()
        unapplied = _entries(converted).keys() - _entries(this).keys()
        if last.get("apiVersion") != new["apiVersion"]:
            made_up: Object = {}
            with suppress(ConversionError):
                empty = _emptied(last) | {"apiVersion": last["apiVersion"], "kind": last["kind"]}
                made_up = self._convert(empty, self._version)
            take_prefixed(converted["metadata"], "annotations", PREFIX)
            _remove_unapplied(new, converted, this, made_up)
        return unapplied


def _emptied(fields: Object) -> Object:
    """Only its nested objects. What a conversion makes of those, such as a `fill`, was never applied."""
    return {name: _emptied(value) for name, value in fields.items() if isinstance(value, dict)}


def _remove_unapplied(fields: Object, last: Object, this: Any, made_up: Any) -> None:
    for name in last.keys() & fields.keys():
        if isinstance(last[name], dict) and isinstance(fields[name], dict):
            _remove_unapplied(fields[name], last[name], dig(this, name), dig(made_up, name))
            is_unwanted = not fields[name]
        else:
            is_unwanted = not same(last[name], dig(made_up, name))
        if is_unwanted and dig(this, name) is None:
            del fields[name]


def _entries(obj: Object) -> Entries:
    return {entry.key: entry for entry in entries_in(obj)}


def _carry_of(obj: Object) -> dict[str, str]:
    annotations = dig(obj, "metadata", "annotations") or {}
    return {key: text for key, text in annotations.items() if key.startswith(PREFIX)}


def _with_carry(obj: Object, carry: dict[str, str]) -> Object:
    metadata = dict(obj["metadata"])
    annotations = metadata.pop("annotations", None) or {}
    annotations = {key: text for key, text in annotations.items() if not key.startswith(PREFIX)} | carry
    return obj | {"metadata": metadata | ({"annotations": annotations} if annotations else {})}


def _with_status_of(source: Object, obj: Object) -> Object:
    rest = {name: value for name, value in obj.items() if name != "status"}
    return rest | ({"status": source["status"]} if "status" in source else {})
