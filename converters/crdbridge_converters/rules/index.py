"""`index`: a list of objects becomes a map."""

import re
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import (
    Identity,
    Input,
    Rule,
    Way,
    When,
    caller,
    conditions,
)
from crdbridge_converters.rules.list_rule import ListRule, is_typed
from crdbridge_converters.rules.move import Mapper, parse_ends
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import ANYTHING, Schema, types_of
from crdbridge_converters.schema.paths import Every, Path, Where, render
from crdbridge_converters.values import INT64, Object, show

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


@dataclass(frozen=True)
class _Layout:
    """How an item and a map's entry stand for each other."""

    by: str
    value: str | None
    key_type: type
    values_hold_key: bool

    def to_map(self, items: Any) -> Object:
        if type(items) is not list:
            raise ConversionError.of_value(items, "is not a list")
        entries = {}
        for item in items:
            if type(item) is not dict:
                raise ConversionError.of_value(item, "is not an object", "the item")
            key, entry = item.get(self.by), self._entry(item)
            if key is None or entry is None:
                continue
            if type(key) not in (str, int):
                rule = "a key is a string or a whole number"
                raise ConversionError(
                    f"{self.by} is {show(key)}, but {rule}",
                    public=f"{self.by} is of another type, but {rule}",
                )
            entries[str(key)] = entry
        return entries

    def _entry(self, item: Object) -> Any:
        if self.value is not None:
            return item.get(self.value)
        return {name: each for name, each in item.items() if name != self.by or self.values_hold_key}

    def to_list(self, entries: Any) -> list[Object]:
        if type(entries) is not dict:
            raise ConversionError.of_value(entries, "is not a map")
        by_key = {self._key(name): entry for name, entry in entries.items() if entry is not None}
        return [self._item(key, by_key[key]) for key in sorted(by_key)]

    def _key(self, name: str) -> Any:
        if self.key_type is int and not (_PLAIN_INTEGER.fullmatch(name) and int(name) in INT64):
            raise ConversionError.of_value(
                name, f"is not a plain whole number, as {self.by} must be", "the key"
            )
        return self.key_type(name)

    def _item(self, key: Any, entry: Any) -> Object:
        if self.value is not None:
            return {self.by: key, self.value: entry}
        if type(entry) is not dict:
            reason = f"the value of {show(key)} is not an object"
            raise ConversionError(reason, public="a value of the map is not an object")
        return {self.by: key} | {name: each for name, each in entry.items() if name != self.by}


@dataclass(frozen=True, eq=False, kw_only=True)
class Index(ListRule):
    by: str
    value: str | None

    def schemas_read(self, shape: Shape, way: Way) -> dict[Path, Schema]:
        """Also of the items and their fields, which earlier rules may have renamed."""
        old = self.ends(way.up)[0]
        whole = shape.find(old)
        found = {old: whole.schema}
        every = Every.ITEM if whole.schema.type == "array" else Every.VALUE
        if element := whole.children.get(every):
            found[*old, every] = element.schema
            for name in (self.by, self.value):
                if name is not None and name in element.children:
                    found[*old, every, name] = element.children[name].schema
        return found

    def _sides(self, way: Way) -> tuple[Path, Path, dict[Path, Schema]]:
        """The list's path, the map's, and the schemas at and under them."""
        old, new = self.ends(way.up)
        if self.reads_list(way, otherwise=way.up):
            return old, new, {**way.writes, **way.reads}
        return new, old, {**way.reads, **way.writes}

    def mapper(self, way: Way) -> Mapper:
        items, entries, schemas = self._sides(way)
        key = schemas.get((*items, Every.ITEM, self.by), ANYTHING)
        layout = _Layout(
            self.by,
            self.value,
            key_type=int if key.type == "integer" else str,
            values_hold_key=(*entries, Every.VALUE, self.by) in schemas,
        )
        return layout.to_map if self.reads_list(way, otherwise=way.up) else layout.to_list

    def check(self, way: Way) -> None:
        super().check(way)
        items, entries, schemas = self._sides(way)
        read, written = self.schemas(way)
        reads_list = self.reads_list(way, otherwise=way.up)
        self._expect(items, read if reads_list else written, {"array"}, "a list")
        self._expect(entries, written if reads_list else read, {"object"}, "a map")
        item, entry = (*items, Every.ITEM), (*entries, Every.VALUE)
        self._expect(item, schemas.get(item), {"object"}, "an object")
        key = (*item, self.by)
        if key in schemas and schemas[key].type != "integer":
            self._expect(key, schemas[key], {"string"}, "a string or an integer")
        if self.value is None:
            self._expect(entry, schemas.get(entry), {"object"}, "an object, or `value` to name a field")

    def _expect(self, path: Path, schema: Schema | None, types: set[str], wanted: str) -> None:
        if schema and not types & types_of(schema.raw):
            reason = f"{render(path)} is of type {schema.type_name}, where index needs {wanted}"
            raise RegistryError(reason, self.origin)

    def inputs(self, way: Way) -> list[Input]:
        """Out of order, with a key twice, and with none."""
        examples: list[Any] = [[], {}, [{}]]
        for keys in (["b", "a"], ["a", "b", "a"], [2, 1], [1, 2, 1]):
            examples.append([self._example(key, str(at)) for at, key in enumerate(keys)])
        return [Input(self.ends(way.up)[0], tuple(examples))]

    def _example(self, key: Any, value: str) -> Object:
        return {self.by: key} if self.value is None else {self.by: key, self.value: value}

    def reshape(self, shape: Shape, way: Way) -> None:
        old, new = self.ends(way.up)
        whole = shape.find(old)
        if whole.schema.type == "array":
            result = self._as_map(shape, old)
        elif whole.schema.type == "object" and Every.VALUE in whole.children:
            result = self._as_list(whole.children[Every.VALUE])
        else:
            result = Shape()
        shape.take(old)
        shape.put(new, result)

    def _as_map(self, shape: Shape, path: Path) -> Shape:
        item = shape.find((*path, Every.ITEM))
        if is_typed(item.schema) and item.schema.type != "object":
            return Shape()  # `check` has the better message.
        shape.find((*path, Every.ITEM, self.by))
        if self.value is not None:
            return Shape.map_of(shape.find((*path, Every.ITEM, self.value)))
        entry = Shape(item.schema)
        entry.children = {name: child for name, child in item.children.items() if name != self.by}
        return Shape.map_of(entry)

    def _as_list(self, entry: Shape) -> Shape:
        if self.value is None:
            item = Shape(entry.schema)
            item.children = {**entry.children, self.by: Shape()}
        else:
            item = Shape(Schema({"type": "object"}))
            item.children = {self.by: Shape(), self.value: entry}
        return Shape.list_of(item)

    def follow_inside(self, inside: Path) -> Path:
        first, rest = inside[0], inside[1:]
        if first is Every.ITEM or isinstance(first, Where):
            is_entry_itself = rest[:1] in ((self.by,), (self.value,))
            return (Every.VALUE, *(rest[1:] if is_entry_itself else rest))
        return (Every.ITEM, *rest) if self.value is None else (Every.ITEM, self.value, *rest)

    @property
    def items_identity(self) -> Identity:
        return Identity((self.by,))


def index(from_: str, to: str, by: str, value: str | None = None, *, when: When = None) -> Rule:
    """Turn a list of objects into a map whose keys are the items' field `by`, and a map into such a list.

    The schemas say which end is the list. Where neither has a type, it is `from_`. The paths may be the same.
    The map holds each item without `by`, or with it if the map's values declare it too. With `value`, the
    map holds that field alone. `by` and `value` are names of fields, not paths.

    `by` is a string or an integer. For an integer, a key that is not one in plain digits cannot convert.
    A list made from a map is sorted by key. Of items with the same key, the map has the last. It has no
    entry for an item that lacks `by` or `value`, and the list has no item for a null.

    Carry keeps the list's order, and the items and fields that the map lacks. An entry that is added goes
    where it sorts, an edited one keeps its place, and removing one removes every item that gave it.
    """
    if not isinstance(by, str) or not by:
        raise RegistryError("index needs `by`, the name of the field that becomes the key", caller())
    if value is not None and (not isinstance(value, str) or value in ("", by)):
        raise RegistryError("`value` of index is the name of a field other than `by`", caller())
    low, high = parse_ends(from_, to, maps=True)
    return Index(low=low, high=high, by=by, value=value, when=conditions(when))
