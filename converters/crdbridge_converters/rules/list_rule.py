"""`wrap`, and what `index` and a `split` into a list share with it: one end is a list, and one is not."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import Identity, Input, Rule, Way, When, conditions
from crdbridge_converters.rules.fields import ABSENT, ITEM, Fields, put, take
from crdbridge_converters.rules.move import Check, Mapper, Move, parse_ends
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Where, covered, render
from crdbridge_converters.values import Object, same

_EXAMPLES: tuple[Any, ...] = ([], ["b", "a"], ["a", "b", "a"], [2, 1, 2])


@dataclass(frozen=True, eq=False, kw_only=True)
class ListRule(Move, ABC):
    @abstractmethod
    def mapper(self, way: Way) -> Mapper:
        """It leaves its argument as it is."""

    def maps_back(self, way: Way) -> Check:
        inverse = self.mapper(way.back)

        def check(value: Any, result: Any) -> bool:
            try:
                return value is None if result is None else same(inverse(result), value)
            except ConversionError:
                return False

        return check

    def reads_list(self, way: Way, *, otherwise: bool) -> bool:
        """Either schema can tell. Where they do not, the answer is `otherwise`."""
        read, written = self.schemas(way)
        if (read.type == "array") != (written.type == "array"):
            return read.type == "array"
        if is_typed(read) != is_typed(written):
            return is_typed(written)
        return otherwise

    @property
    def items_identity(self) -> Identity:
        """The other end knows an item by its position alone, unless a rule says otherwise."""
        return Identity(by_position=True)

    def identity(self, path: Path, up: bool) -> Identity | None:
        return self.items_identity if covered(self.ends(up)[0], path) == len(path) else None


def is_typed(schema: Schema) -> bool:
    return schema.type_name != "untyped"


@dataclass(frozen=True, eq=False, kw_only=True)
class Wrap(ListRule):
    def mapper(self, way: Way) -> Mapper:
        return _first_item if self.reads_list(way, otherwise=not way.up) else _list_of_one

    def without_result(self, node: Object, old: Fields, new: Fields) -> None:
        """An empty list gives no field. The parent that both ends share stays, even if that empties it."""
        take(node, old)
        shared = old[:-1]
        while shared != new[:-1][: len(shared)]:
            shared = shared[:-1]
        if new == (ITEM,):
            put(node, new, ABSENT)
        elif shared:
            put(node, shared, {}, keep=True)

    def check(self, way: Way) -> None:
        super().check(way)
        read, written = self.schemas(way)
        if is_typed(read) and is_typed(written) and (read.type == "array") == (written.type == "array"):
            old, new = map(render, self.ends(way.up))
            found = f"{old} is of type {read.type_name} and {new} of type {written.type_name}"
            raise RegistryError(f"wrap needs a list at one end only, but {found}", self.origin)

    def inputs(self, way: Way) -> list[Input]:
        return [Input(self.ends(way.up)[0], _EXAMPLES)]

    def shape_written(self, read: Shape, way: Way) -> Shape:
        if read.schema.type == "array":
            return read.children.get(Every.ITEM, Shape())
        return Shape.list_of(read) if is_typed(read.schema) else Shape()

    def follow_inside(self, inside: Path) -> Path:
        is_of_list = inside[0] is Every.ITEM or isinstance(inside[0], Where)
        return inside[1:] if is_of_list else (Every.ITEM, *inside)


def _list_of_one(value: Any) -> list[Any]:
    return [value]


def _first_item(items: Any) -> Any:
    if type(items) is not list:
        raise ConversionError.of_value(items, "is not a list")
    return items[0] if items else ABSENT


def wrap(from_: str, to: str, *, when: When = None) -> Rule:
    """Turn a value into a list of one, and a list into its first item.

    The schemas say which end is the list. Where neither has a type, it is `to`. The paths may be the same.
    Two lists, or two ends of which neither is a list, are refused at start. An empty list gives no field,
    and null stays null.

    Carry keeps the other items, and an empty list. An edit to the value changes the first item and leaves
    the others. Removing the value removes the whole list.
    """
    low, high = parse_ends(from_, to, maps=True)
    return Wrap(low=low, high=high, when=conditions(when))
