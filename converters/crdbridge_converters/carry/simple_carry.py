"""The commonest thing to carry: a scalar outside any list, that an `only` rule names.

This is a short cut. It gives what Losses and Restorer would, and declines whatever it is unsure of.
"""

from typing import Any

from crdbridge_converters.carry.entry import FORMAT, Entry
from crdbridge_converters.direction import Direction
from crdbridge_converters.rules.fields import SCALARS, Fields, holder
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.validation import scalar_check
from crdbridge_converters.values import Object


class SimpleField:
    def __init__(self, version: str, fields: Fields, schema: Schema) -> None:
        self.version, self.fields, self.name, self.schema = version, fields, fields[-1], schema
        self.key = self.entry(None).key
        self.accepts = scalar_check(schema)

    def entry(self, value: Any) -> Entry:
        return Entry(FORMAT, self.version, self.fields, len(self.fields) - 1, value, "set", True)


Values = list[tuple[SimpleField, Any]]


class SimpleCarry:
    """Those of a direction's source."""

    def __init__(self, direction: Direction) -> None:
        self._by_path = {
            fields: SimpleField(direction.source, fields, schema)
            for fields, schema in direction.simple_fields.items()
        }
        self._names = {fields[-1] for fields in direction.simple_fields}

    def values_in(self, obj: Object) -> Values | None:
        """None if one needs more care."""
        found: Values = []
        for fields, field in self._by_path.items():
            if (parent := holder(obj, fields)) and field.name in parent:
                value = parent[field.name]
                found.append((field, value))
                # An object that holds nothing else may not come back.
                if type(value) not in SCALARS or parent.keys() <= self._names or not field.accepts(value):
                    return None
        return found

    def values_of(self, entries: list[Entry], incoming: Object) -> Values | None:
        """None unless every entry is for a simple field whose parent the incoming object has."""
        found: Values = []
        for entry in entries:
            field = self._by_path.get(entry.path) if entry.is_plain else None  # type: ignore[arg-type]
            if (
                not field
                or type(entry.value) not in SCALARS
                or entry.op != "set"
                or entry.parent >= len(entry.path)
            ):
                return None
            if not holder(incoming, field.fields) or not field.accepts(entry.value):
                return None
            found.append((field, entry.value))
        return found


def has_room(obj: Object, values: Values) -> bool:
    for field, _ in values:
        parent = holder(obj, field.fields)
        if parent is None or field.name in parent:
            return False
    return True


def put_in(obj: Object, values: Values) -> None:
    for field, value in values:
        (holder(obj, field.fields))[field.name] = value  # type: ignore[index]


def take_out(obj: Object, values: Values) -> None:
    for field, _ in values:
        del (holder(obj, field.fields))[field.name]  # type: ignore[union-attr]
