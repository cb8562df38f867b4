"""Comparing one object's views today with those that a release would give. Nothing here calls a cluster."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from crdbridge.catalogue import Id
from crdbridge.safety.views.value_changes import ValueChange, changes_between, with_changes
from crdbridge.state import versions
from crdbridge.state.managed_fields import entries_of, without_entries
from crdbridge_converters.carry.entry import INCOMPLETE, entries_in
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, generic, select
from crdbridge_converters.schema.pruning import as_decoded, as_stored, prune
from crdbridge_converters.values import Object, Place, clone, dig, same

Views = Mapping[str, Object]
"""One object by version. A version at which the running webhook cannot convert it is left out."""

_MOST_TRIED_ALONE = 50


def view_of(obj: Object, version: str, pipeline: Pipeline) -> Object:
    """A converted object is pruned, and gets no defaults."""
    converted, schema = pipeline.convert(clone(obj), version), pipeline.schemas[version]
    view: Object = as_decoded(schema, converted)
    prune(schema, view)
    return view


class Candidate:
    """What the apiserver would do with a release's converters and CRD. Converting raises ConversionError."""

    def __init__(self, old: Crd, new: Crd, pipeline: Pipeline, today_carries: bool) -> None:
        """`today_carries` says that the running webhook is crdbridge, and not another."""
        self.old, self.new, self._pipeline = old, new, pipeline
        self.versions = [name for name in old.served if name in new.versions and name in pipeline.versions]
        """Those whose views are compared."""
        self._inherited = pipeline.registry.inherited_annotations()
        self._writes_back_exactly = today_carries and pipeline.registry.carry
        stored_schema = old.versions[old.storage].schema
        self._defaults = _ChangedDefaults(stored_schema, pipeline.schemas.get(old.storage, stored_schema))

    def stored(self, view: Object, version: str) -> Object:
        """The object behind today's view, as the apiserver would read it from etcd under the new CRD."""
        if version == self.old.storage:
            view = self._defaults.taken_out_of(view)
        return self.with_defaults(without_entries(view), version)

    def with_defaults(self, obj: Object, version: str) -> Object:
        return as_stored(self._pipeline.schemas[version], obj)

    def view(self, obj: Object, version: str) -> Object:
        return view_of(obj, version, self._pipeline)

    def written(self, view: Object) -> Object:
        """The stored object, once a client has written that."""
        storage = self.new.storage
        return self.with_defaults(self._pipeline.convert(clone(view), storage), storage)

    def changes(self, before: Object, after: Object) -> list[ValueChange]:
        return changes_between(before, after, self._inherited)

    def changes_but_additions(self, before: Object, after: Object) -> list[ValueChange]:
        """A new field is no harm."""
        return [change for change in self.changes(before, after) if not change.is_addition]

    def is_inexact(self, version: str, change: ValueChange) -> bool:
        """Does writing back add or alter a value, where carry would have given the object back exactly?

        A new field is no harm, and without carry today's webhook may do the same.
        """
        if not self._writes_back_exactly or change.is_loss:
            return False
        is_new = self.old.versions[version].schema.at(generic(change.place)) is None
        return not change.is_addition or (not is_new and self.new.storage == version)

    def carries(self, view: Object, version: str, place: Place) -> bool:
        """Does an annotation on the view hold something at, above or under this place of another version?"""
        path = generic(place)
        for entry in entries_in(view):
            if entry.version == version and entry.field[: len(path)] == path[: len(entry.field)]:
                return True
        for annotation, kept_version in self._inherited.items():
            text = dig(view, "metadata", "annotations", annotation)
            if text and kept_version == version:
                with suppress(msgspec.DecodeError):
                    if dig(msgspec.json.decode(text), *place) is not None:
                        return True
        return False


class _ChangedDefaults:
    """The fields of the storage version whose default a new schema changes or removes.

    A client never sees what etcd holds: the apiserver fills in defaults as it reads.
    An object that was written at another version, or before there was a default, does not store such a field.
    It reads as the old default today, and would read as the new one.
    """

    def __init__(self, old: Schema, new: Schema) -> None:
        self._fields = [
            (path, node)
            for path, node in old.walk()
            if "default" in node.raw
            and isinstance(path[-1], str)
            and (now := new.at(path))
            and not same(node.raw["default"], now.raw.get("default"))
        ]

    def taken_out_of(self, view: Object) -> Object:
        """The view, without each such value that may be only the default."""
        if not self._fields:
            return view
        stored: Object = clone(view)
        for path, node in self._fields:
            name = str(path[-1])
            holders = [holder for holder in select(stored, path[:-1]) if isinstance(holder, dict)]
            defaulted = [holder for holder in holders if name in holder and node.is_default(holder[name])]
            if len(defaulted) > _times_owned(view, path):
                for holder in defaulted:
                    del holder[name]
        return stored


def _times_owned(view: Object, path: Path) -> int:
    """A field that a manager owns at the storage version was written there, and so is really stored."""
    entries = [entry for entry in entries_of(view) if entry.get("apiVersion") == view["apiVersion"]]
    owned = {trail for entry in entries for trail in _trails(dig(entry, "fieldsV1"), path)}
    if all(isinstance(step, str) for step in path):
        return len(owned)
    # In a list or a map, we cannot tell which of the items are owned unless all are.
    return len(owned) if len(owned) >= len(select(view, path)) else 0


def _trails(tree: Any, path: Path) -> Iterator[tuple[str, ...]]:
    """Each way through a managedFields tree that the path describes."""
    if not path:
        yield ()
    elif isinstance(tree, dict):
        for element, below in tree.items():
            if element == f"f:{path[0]}" or (isinstance(path[0], Every) and element != "."):
                yield from ((element, *rest) for rest in _trails(below, path[1:]))


class Mismatch(NamedTuple):
    id: Id
    version: str
    """The one that a client reads, or writes."""
    change: ValueChange | None = None
    changed_at: str | None = None
    """The version whose field the change names."""
    error: ConversionError | None = None


def mismatches(candidate: Candidate, views: Views) -> list[Mismatch]:
    base = candidate.old.storage if candidate.old.storage in views else next(iter(views), None)
    return list(_OneObject(candidate, views, base).mismatches()) if base else []


class _OneObject:
    """`base` is the version whose view stands for what is stored."""

    def __init__(self, candidate: Candidate, views: Views, base: str) -> None:
        self._candidate, self._base = candidate, base
        self._old, self._new = candidate.old, candidate.new
        self._today = {name: without_entries(view) for name, view in views.items()}
        self._stored = candidate.stored(views[base], base)
        self._coming: dict[str, Object] = {}
        """The release's views."""

    def mismatches(self) -> Iterator[Mismatch]:
        if _is_incomplete(self._today[self._base]):
            return
        accepted: dict[str, Object] = {}
        for version, today in self._today.items():
            try:
                self._coming[version] = self._whole_view(self._stored, version)
            except ConversionError as error:
                yield Mismatch(Id.OBJECT_UNCONVERTIBLE, version, error=error)
                continue
            changes = self._candidate.changes_but_additions(today, self._coming[version])
            if changes and version != self._base and self._may_be_stored_elsewhere():
                changes = self._with_a_trace(changes, today, version, self._base)
            yield from (_of_reading(version, change) for change in changes)
            # A change in reading is reported once, and not again as a change in writing.
            accepted[version] = with_changes(today, changes) if changes else today
        if self._base not in self._coming:
            return
        if self._new.storage != self._base:
            yield from self._after_migration()
        for version, view in accepted.items():
            if version != self._base and version in self._new.served and not _is_incomplete(view):
                yield from self._writing_back(version, view)

    def _whole_view(self, stored: Object, version: str) -> Object:
        view = stored if version == self._base else self._candidate.view(stored, version)
        if _is_incomplete(view) and not _is_incomplete(self._today[version]):
            reason = f"{version} could no longer hold all of it, so it could not be written there"
            raise ConversionError.plain(reason)
        return view

    def _may_be_stored_elsewhere(self) -> bool:
        """Before a migration ends, the base view may itself be a conversion, which need not have kept all."""
        for version in versions.stored(self._old):
            if version != self._base and version in self._today:
                with suppress(ConversionError):
                    view = self._candidate.view(self._today[version], self._base)
                    if not self._candidate.changes_but_additions(self._today[self._base], view):
                        return True
        return self._base not in versions.stored(self._old)

    def _after_migration(self) -> Iterator[Mismatch]:
        """Failing to convert to a new storage version holds the CRD back, and not the replica."""
        with suppress(ConversionError):
            migrated = self._candidate.written(self._stored)
            for version, before in self._coming.items():
                if version in self._new.served:
                    after = self._candidate.view(migrated, version)
                    for change in self._candidate.changes_but_additions(before, after):
                        yield _of_reading(version, change)

    def _writing_back(self, version: str, view: Object) -> Iterator[Mismatch]:
        try:
            written = self._candidate.written(view)
            if same(written, self._stored):
                return
            changes = self._harmful_in_writing(version, written)
            lost_elsewhere = list(self._lost_from_carry(version, written, changes))
        except ConversionError as error:
            yield Mismatch(Id.WRITE_CHANGES, version, error=error)
            return
        yield from (Mismatch(Id.WRITE_CHANGES, version, change, self._base) for change in changes)
        yield from lost_elsewhere

    def _changes_in_store(self, written: Object) -> list[ValueChange]:
        after = self._candidate.with_defaults(self._candidate.view(written, self._base), self._base)
        return self._candidate.changes(self._coming[self._base], after)

    def _harmful_in_writing(self, version: str, written: Object) -> list[ValueChange]:
        candidate, base = self._candidate, self._base
        if not (changes := self._changes_in_store(written)):
            return []
        others = [change for change in changes if not change.is_addition]
        if self._reads_the_same(written, version):
            # A value may return in another field or spelling. Only carry can tell the two apart.
            traced = [each for each in others if candidate.carries(self._today[version], base, each.place)]
        else:
            traced = self._with_a_trace(others, self._stored, base, version)
        untraced = [each for each in others if each not in traced]
        traced += [each for each in untraced if self._is_carried_on_the_way(each, version)]
        inexact = [each for each in changes if each not in traced and candidate.is_inexact(base, each)]
        if inexact:
            # The release may leave a field out of carry on purpose, and then its own views do the same.
            with suppress(ConversionError):
                on_purpose = self._changes_in_store(candidate.written(self._coming[version]))
                inexact = [
                    change
                    for change in inexact
                    if change not in on_purpose or self._should_be_restored(change, base, version)
                ]
        return [*traced, *inexact]

    def _should_be_restored(self, change: ValueChange, at: str, written_at: str) -> bool:
        """The release's own view carries the value, so it is not left out of carry on purpose."""
        view = self._coming[written_at]
        return self._candidate.is_inexact(at, change) and self._candidate.carries(view, at, change.place)

    def _is_carried_on_the_way(self, change: ValueChange, version: str) -> bool:
        """A view carries a value for the last version that could hold it, which need not be the base."""
        candidate, today = self._candidate, self._today[version]
        on_the_way = {entry.version for entry in entries_in(today)} - {version, self._base}
        for other in on_the_way & self._coming.keys():
            with suppress(ConversionError):
                changed = candidate.view(with_changes(self._stored, [change]), other)
                shown = candidate.changes(self._coming[other], changed)
                if any(candidate.carries(today, other, each.place) for each in shown):
                    return True
        return False

    def _reads_the_same(self, written: Object, version: str) -> bool:
        try:
            view = self._candidate.view(written, version)
        except ConversionError:
            return False
        return not self._candidate.changes_but_additions(self._coming[version], view)

    def _lost_from_carry(
        self, version: str, written: Object, in_store: list[ValueChange]
    ) -> Iterator[Mismatch]:
        """What the stored object or the written view carries for a third version shows in its view."""
        entries = (*entries_in(self._stored), *entries_in(self._today[version]))
        carried_for = {entry.version for entry in entries} - {version, self._base}
        for other in sorted(carried_for & self._coming.keys()):
            changes = self._candidate.changes(self._coming[other], self._candidate.view(written, other))
            changes = [change for change in changes if not change.is_addition and change not in in_store]
            if changes:
                made_up = self._made_up_by_the_release(other)
                changes = [change for change in changes if not (change.is_loss and change.place in made_up)]
            traced = self._with_a_trace(changes, self._coming[other], other, version)
            for change in changes:
                if change in traced or self._should_be_restored(change, other, version):
                    yield Mismatch(Id.WRITE_CHANGES, version, change, other)

    def _made_up_by_the_release(self, version: str) -> set[Place]:
        """Where only the release's view has a value, as from a `fill`. Nobody wrote it, so none is lost."""
        return {
            change.place
            for change in self._candidate.changes(self._today[version], self._coming[version])
            if change.is_addition and not self._candidate.carries(self._stored, version, change.place)
        }

    def _with_a_trace(
        self, changes: list[ValueChange], obj: Object, at: str, seen_at: str
    ) -> list[ValueChange]:
        """Of changes to `obj`, those that today's view at `seen_at` has a trace of.

        The rest are lost on the way through that version today as well, as under `carry=False`.
        """

        def shows(some: list[ValueChange]) -> bool:
            try:
                before = self._candidate.view(obj, seen_at)
                after = self._candidate.view(with_changes(obj, some), seen_at)
            except ConversionError:
                return True
            return bool(self._candidate.changes(before, after))

        today = self._today[seen_at]
        carried = [change for change in changes if self._candidate.carries(today, at, change.place)]
        rest = [change for change in changes if change not in carried]
        if not rest or not shows(rest):
            return carried
        if len(rest) == 1 or len(rest) > _MOST_TRIED_ALONE:
            return changes
        return carried + ([change for change in rest if shows([change])] or rest)


def _of_reading(version: str, change: ValueChange) -> Mismatch:
    return Mismatch(Id.VALUE_DISAPPEARS if change.is_loss else Id.VALUE_CHANGES, version, change, version)


def _is_incomplete(view: Object) -> bool:
    return dig(view, "metadata", "labels", INCOMPLETE) is not None
