"""Whether the other version holds a value in another form, where no rule says where the value went.

A function that turns `timeout: 2m` into `timeoutSeconds: 120` gives `2m0s` on the way back. One that drops
`timeout` may give `2m0s` too, as a constant. Only in the first does the converted object depend on the field.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Every, Path, render
from crdbridge_converters.values import Object, Place, decode, dig, encode_sorted, same

MAX_FIELDS = 64
"""Bounds the cost where a schema allows any field name. The rest count as held in no other form."""

_Edit = Callable[[Any, Any, Schema], None]


class OtherForms:
    """Each field costs at most two conversions, however many list items or map values have it."""

    def __init__(self, direction: Direction, incoming: bytes) -> None:
        self._direction, self._incoming = direction, incoming

    def among(self, places: Iterable[Place]) -> set[Place]:
        """The places of the incoming object on which the converted one depends."""
        by_field: defaultdict[Path, list[Place]] = defaultdict(list)
        for place in sorted(places):
            by_field[_field_of(self._direction.source_schema, place)].append(place)
        found: set[Place] = set()
        for field in sorted(by_field, key=render)[:MAX_FIELDS]:
            # Removing alone would miss a function that needs the field, or that assumes this very value.
            if any(self._changes_result(edit, field, by_field[field]) for edit in (_remove, _replace)):
                found.update(by_field[field])
        return found

    def _changes_result(self, edit: _Edit, field: Path, places: list[Place]) -> bool:
        obj: Object = decode(self._incoming)
        schema = self._direction.source_schema.at(field) or ANYTHING
        # Last first, since removing an item moves those after it.
        for place in reversed(places):
            edit(dig(obj, *place[:-1]), place[-1], schema)
        try:
            return encode_sorted(self._direction.run(obj)) != self._result
        except ConversionError:
            return False

    @cached_property
    def _result(self) -> bytes:
        return encode_sorted(self._direction.run(decode(self._incoming)))


def _field_of(schema: Schema, place: Place) -> Path:
    """With `[]` for an index and `*` for a map's key."""
    field: Path = ()
    for step in place:
        if isinstance(step, int):
            field += (Every.ITEM,)
        elif schema.values and step not in schema.properties and field[:1] != ("metadata",):
            field += (Every.VALUE,)
        else:
            field += (step,)
        schema = schema.child(field[-1]) or ANYTHING
    return field


def _remove(container: Any, key: Any, schema: Schema) -> None:
    del container[key]


def _replace(container: Any, key: Any, schema: Schema) -> None:
    container[key] = _another(container[key], schema)


def _another(value: Any, schema: Schema) -> Any:
    """A different value that a converter is likely to take."""
    for allowed in schema.raw.get("enum") or ():
        if not same(allowed, value):
            return allowed
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value // 2 if abs(value) > 1 else value + 1
    if isinstance(value, str):
        changed, digits = re.subn("[0-9]", lambda digit: "2" if digit[0] == "1" else "1", value, count=1)
        return changed if digits else f"{value}x"
    return value
