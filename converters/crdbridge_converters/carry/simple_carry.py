"""The commonest thing to carry: a scalar outside any list, that an `only` rule names.

This is a short cut. It gives what Losses and Restorer would, and declines whatever it is unsure of.
"""

from typing import Any

from crdbridge_converters.carry.entry import FORMAT, Entry
from crdbridge_converters.direction import Direction
from crdbridge_converters.rules.base import SCALARS, Fields, holder
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.validation import scalar_check
from crdbridge_converters.values import Object


class Spare:
    def __init__(self, version: str, fields: Fields, schema: Schema) -> None:
        self.version, self.fields, self.name, self.schema = version, fields, fields[-1], schema
        self.key = self.entry(None).key
        self.accepts = scalar_check(schema)

    def entry(self, value: Any) -> Entry:
        return Entry(FORMAT, self.version, self.fields, len(self.fields) - 1, value, "set", True)


Values = list[tuple[Spare, Any]]


class SimpleCarry:
    """Those of a leg's source."""

    def __init__(self, leg: Direction) -> None:
        self._by_path = {fields: Spare(leg.source, fields, schema) for fields, schema in leg.spares.items()}
        self._names = {fields[-1] for fields in leg.spares}

    def values_in(self, obj: Object) -> Values | None:
        """None if one needs more care."""
        found: Values = []
        for fields, spare in self._by_path.items():
            if (parent := holder(obj, fields)) and spare.name in parent:
                value = parent[spare.name]
                found.append((spare, value))
                # An object that holds nothing else may not come back.
                if type(value) not in SCALARS or parent.keys() <= self._names or not spare.accepts(value):
                    return None
        return found

    def values_of(self, entries: list[Entry], incoming: Object) -> Values | None:
        """None unless every entry is for a spare whose parent the incoming object has."""
        found: Values = []
        for entry in entries:
            spare = self._by_path.get(entry.path) if entry.is_plain else None  # type: ignore[arg-type]
            if (
                not spare
                or type(entry.value) not in SCALARS
                or entry.op != "set"
                or entry.parent >= len(entry.path)
            ):
                return None
            if not holder(incoming, spare.fields) or not spare.accepts(entry.value):
                return None
            found.append((spare, entry.value))
        return found


def has_room(obj: Object, values: Values) -> bool:
    for spare, _ in values:
        parent = holder(obj, spare.fields)
        if parent is None or spare.name in parent:
            return False
    return True


def put_in(obj: Object, values: Values) -> None:
    for spare, value in values:
        (holder(obj, spare.fields))[spare.name] = value  # type: ignore[index]


def take_out(obj: Object, values: Values) -> None:
    for spare, _ in values:
        del (holder(obj, spare.fields))[spare.name]  # type: ignore[union-attr]
