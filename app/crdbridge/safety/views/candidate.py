"""The release that is being proved: what the apiserver would do, with its converters and under its CRD."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from crdbridge.safety.views.value_changes import ValueChange, changes_between
from crdbridge.state.managed_fields import entries_of, without_entries
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, generic, select
from crdbridge_converters.schema.pruning import as_decoded, as_stored, prune
from crdbridge_converters.values import Object, Place, clone, dig, same


def view_of(obj: Object, version: str, pipeline: Pipeline) -> Object:
    """A converted object is pruned, and gets no defaults."""
    converted, schema = pipeline.convert(clone(obj), version), pipeline.schemas[version]
    view: Object = as_decoded(schema, converted)
    prune(schema, view)
    return view


class Candidate:
    """Whatever converts raises ConversionError."""

    def __init__(self, old: Crd, new: Crd, pipeline: Pipeline, today_carries: bool) -> None:
        """`today_carries` says that the running webhook is crdbridge, and not another."""
        self.old, self.new, self._pipeline = old, new, pipeline
        self.versions = [name for name in old.served if name in new.versions and name in pipeline.versions]
        """Those whose views are compared."""
        self._inherited = pipeline.registry.inherited_annotations()
        self._writes_back_exactly = today_carries and pipeline.registry.carry
        stored_schema = old.versions[old.storage].schema
        self._defaults = ChangedDefaults(stored_schema, pipeline.schemas.get(old.storage, stored_schema))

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


class ChangedDefaults:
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
