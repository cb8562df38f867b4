"""The release that is being proved: what the apiserver would do, with its converters and under its CRD."""

from contextlib import suppress

import msgspec

from crdbridge.safety.views.stored_form import ChangedDefaults
from crdbridge.safety.views.value_changes import ValueChange, changes_between
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.crd import Crd
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.paths import generic
from crdbridge_converters.schema.pruning import as_decoded, as_stored, prune
from crdbridge_converters.values import Object, Place, clone, dig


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
        return self.with_defaults(without_managed_fields(view), version)

    def with_defaults(self, obj: Object, version: str) -> Object:
        return as_stored(self._pipeline.schemas[version], obj)

    def view(self, obj: Object, version: str) -> Object:
        """A converted object is pruned, and gets no defaults."""
        schema = self._pipeline.schemas[version]
        view: Object = as_decoded(schema, self._pipeline.convert(clone(obj), version))
        prune(schema, view)
        return view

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


def without_managed_fields(obj: Object) -> Object:
    metadata = dict(obj.get("metadata") or {})
    metadata.pop("managedFields", None)
    return obj | {"metadata": metadata}
