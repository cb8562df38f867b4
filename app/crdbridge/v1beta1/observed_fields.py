"""What real objects hold, in memory that grows with their distinct fields and not with their number."""

from collections import defaultdict
from typing import Any

from crdbridge.v1beta1.json_types import type_of
from crdbridge_converters.schema.paths import Every, Segment


class ObservedField:
    """The JSON types that one field had in any object, and the same for each field under it."""

    def __init__(self) -> None:
        self.types: set[str] = set()
        self.below: defaultdict[Segment, ObservedField] = defaultdict(ObservedField)

    def add(self, value: Any) -> None:
        self.types.add(type_of(value))
        if isinstance(value, dict):
            for key, item in value.items():
                self.below[key].add(item)
        elif isinstance(value, list):
            for item in value:
                self.below[Every.ITEM].add(item)

    @property
    def fields(self) -> list[str]:
        return [name for name in self.below if isinstance(name, str)]

    def at(self, segment: Segment) -> "ObservedField":
        """The field under this one. For a map's values, all of its fields taken together."""
        if segment is not Every.VALUE:
            return self.below.get(segment) or ObservedField()
        values = ObservedField()
        for name in self.fields:
            values._merge(self.below[name])
        return values

    def _merge(self, other: "ObservedField") -> None:
        self.types |= other.types
        for segment, below in other.below.items():
            self.below[segment]._merge(below)
