"""What an old schema guarantees of the values at one place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from crdbridge_converters.schema.node import ANYTHING, Schema, types_of
from crdbridge_converters.schema.paths import Every, Segment
from crdbridge_converters.values import Object, dig


def branches(raw: Object, keyword: str) -> list[Object]:
    listed = raw.get(keyword)
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _flattened(raws: Iterable[Any]) -> Iterator[Object]:
    for raw in raws:
        if isinstance(raw, dict):
            yield raw
            yield from _flattened(branches(raw, "allOf"))


@dataclass(frozen=True)
class Guarantees:
    schema: Schema
    also: tuple[Any, ...] = ()
    """What else holds here: from a parent's allOf, or from the branch that is being followed."""

    @cached_property
    def parts(self) -> list[Object]:
        return list(_flattened((self.schema.raw, *self.also)))

    @cached_property
    def types(self) -> frozenset[str]:
        return frozenset.intersection(*map(types_of, self.parts))

    def all(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if part.get(keyword) is not None]

    def given(self, raw: Object) -> "Guarantees":
        return Guarantees(self.schema, (*self.also, raw))

    def child(self, segment: Segment) -> "Guarantees | None":
        """None where nothing can be stored."""
        schema = self.schema.child(segment)
        if schema is None and segment is Every.ITEM and "array" in self.types:
            schema = ANYTHING
        if schema is None:
            return None
        key = {Every.ITEM: ("items",), Every.VALUE: ("additionalProperties",)}
        place = key[segment] if isinstance(segment, Every) else ("properties", str(segment))
        return Guarantees(schema, tuple(dig(part, *place) for part in self.parts[1:]))
