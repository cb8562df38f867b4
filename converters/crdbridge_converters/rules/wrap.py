"""`wrap`: a value becomes a list of one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import Input, Rule, Way, When, conditions, parse_path
from crdbridge_converters.rules.fields import ABSENT
from crdbridge_converters.rules.list_rule import Converted, Converter, ListRule, is_typed
from crdbridge_converters.rules.scope import check_same_scope
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Where, render

_EXAMPLES: tuple[Any, ...] = ([], ["b", "a"], ["a", "b", "a"], [2, 1, 2])


@dataclass(frozen=True, eq=False, kw_only=True)
class Wrap(ListRule):
    def converter(self, way: Way, outputs: Mapping[Path, Schema]) -> Converter:
        return _first_item if self.reads_list(way, outputs, otherwise=not way.up) else _list_of_one

    def check(self, way: Way, outputs: Mapping[Path, Schema]) -> None:
        super().check(way, outputs)
        read, written = self.schemas(way, outputs)
        if is_typed(read) and is_typed(written) and (read.type == "array") == (written.type == "array"):
            old, new = map(render, self.ends(way.up))
            found = f"{old} is of type {read.type_name} and {new} of type {written.type_name}"
            raise RegistryError(f"wrap needs a list at one end only, but {found}", self.origin)

    def inputs(self, way: Way) -> list[Input]:
        return [Input(self.ends(way.up)[0], _EXAMPLES)]

    def reshape(self, shape: Shape, way: Way) -> None:
        old, new = self.ends(way.up)
        taken = shape.take(old)
        if taken.schema.type == "array":
            shape.put(new, taken.children.get(Every.ITEM, Shape()))
        else:
            shape.put(new, Shape.list_of(taken) if is_typed(taken.schema) else Shape())

    def follow_inside(self, inside: Path) -> Path:
        is_of_list = inside[0] is Every.ITEM or isinstance(inside[0], Where)
        return inside[1:] if is_of_list else (Every.ITEM, *inside)


def _list_of_one(value: Any) -> Converted:
    return Converted([value], is_reversible=True)


def _first_item(items: Any) -> Converted:
    if type(items) is not list:
        raise ConversionError.of_value(items, "is not a list")
    if not items:
        return Converted(ABSENT, is_reversible=False)
    return Converted(items[0], is_reversible=len(items) == 1 and items[0] is not None)


def wrap(from_: str, to: str, *, when: When = None) -> Rule:
    """Turn a value into a list of one, and a list into its first item.

    The schemas say which end is the list. Where neither has a type, it is `to`. The paths may be the same.
    Two lists, or two ends of which neither is a list, are refused at start. An empty list gives no field,
    and null stays null.

    Carry keeps the other items, and an empty list. An edit to the value changes the first item and leaves
    the others. Removing the value removes the whole list.
    """
    low, high = parse_path(from_), parse_path(to)
    check_same_scope(low, high)
    return Wrap(low=low, high=high, when=conditions(when))
