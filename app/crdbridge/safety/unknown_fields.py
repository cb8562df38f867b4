"""The fields that objects really hold, and that a schema would prune."""

from collections.abc import Iterable

from crdbridge.findings import first_few
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import generic, render
from crdbridge_converters.schema.pruning import pruned_places
from crdbridge_converters.values import Object, name_of


class UnknownFields:
    def __init__(self, schema: Schema, objects: Iterable[Object] = ()) -> None:
        self._schema = schema
        self.holders: dict[str, str] = {}
        """An object that holds each path."""
        for obj in objects:
            self.add(obj)

    def add(self, obj: Object) -> None:
        for place in pruned_places(self._schema, obj):
            self.holders.setdefault(render(generic(place)), name_of(obj))


class PreservedFields(UnknownFields):
    """Those that only `preserveUnknownFields: true` keeps."""

    def __init__(self, live: Crd, objects: Iterable[Object] = ()) -> None:
        super().__init__(Schema(live.versions[live.storage].schema.raw, root=True), objects)

    def __str__(self) -> str:
        named = [f"{path} ({name})" for path, name in sorted(self.holders.items())]
        return f"Turning it off would prune {first_few(named, 8) or 'no field that is stored'}"
