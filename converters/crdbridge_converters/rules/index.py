"""`wrap` and `index`: a list becomes its first item, or a map."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.arguments import When, refusal
from crdbridge_converters.rules.base import Identity, Input, Rule, Way
from crdbridge_converters.rules.fields import ABSENT, ITEM, Fields, put, take
from crdbridge_converters.rules.move import Check, Mapper, Move
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import ANYTHING, Schema, types_of
from crdbridge_converters.schema.paths import Every, Path, Where, covered, render
from crdbridge_converters.values import INT64, Object, same, show

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_BY_POSITION = Identity(by_position=True)
_EXAMPLES: tuple[Any, ...] = ([], ["b", "a"], ["a", "b", "a"], [2, 1, 2])


class ListRule(Move, ABC):
    """One end is a list, and one is not. A `split` into a list is such a rule too."""

    items_identity: Identity = _BY_POSITION
    """The other end knows an item by its position alone, unless a rule says otherwise."""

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

    def identity(self, path: Path, up: bool) -> Identity | None:
        return self.items_identity if covered(self.ends(up)[0], path) == len(path) else None


def is_typed(schema: Schema) -> bool:
    return schema.type_name != "untyped"


class Wrap(ListRule):
    def mapper(self, way: Way) -> Mapper:
        return _first_item if self.reads_list(way, otherwise=not way.up) else lambda value: [value]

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
    return Wrap.between(from_, to, when)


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

    def mapper(self, way: Way) -> Mapper:
        new = self.ends(way.up)[1]
        if self.reads_list(way, otherwise=way.up):
            return partial(self._to_map, (*new, Every.VALUE, self.by) in way.writes)
        return partial(self._to_list, way.writes.get((*new, Every.ITEM, self.by), ANYTHING).type == "integer")

    def _to_map(self, values_hold_key: bool, items: Any) -> Object:
        if type(items) is not list:
            raise ConversionError.of_value(items, "is not a list")
        entries = {}
        for item in items:
            if type(item) is not dict:
                raise ConversionError.of_value(item, "is not an object", "the item")
            key, entry = item.get(self.by), self._entry(item, values_hold_key)
            if key is None or entry is None:
                continue
            if type(key) not in (str, int):
                rule = "a key is a string or a whole number"
                public = f"{self.by} is of another type, but {rule}"
                raise ConversionError(f"{self.by} is {show(key)}, but {rule}", public=public)
            entries[str(key)] = entry
        return entries

    def _entry(self, item: Object, values_hold_key: bool) -> Any:
        if self.value is not None:
            return item.get(self.value)
        return {name: each for name, each in item.items() if name != self.by or values_hold_key}

    def _to_list(self, integer_keys: bool, entries: Any) -> list[Object]:
        if type(entries) is not dict:
            raise ConversionError.of_value(entries, "is not a map")
        key_of = self._integer_key if integer_keys else str
        by_key: dict[Any, Any] = {key_of(name): entry for name, entry in entries.items() if entry is not None}
        return [self._item(key, by_key[key]) for key in sorted(by_key)]

    def _integer_key(self, name: str) -> int:
        if not (_PLAIN_INTEGER.fullmatch(name) and int(name) in INT64):
            problem = f"is not a plain whole number, as {self.by} must be"
            raise ConversionError.of_value(name, problem, "the key")
        return int(name)

    def _item(self, key: Any, entry: Any) -> Object:
        if self.value is not None:
            return {self.by: key, self.value: entry}
        if type(entry) is not dict:
            reason = f"the value of {show(key)} is not an object"
            raise ConversionError(reason, public="a value of the map is not an object")
        return {self.by: key} | {name: each for name, each in entry.items() if name != self.by}

    def check(self, way: Way) -> None:
        super().check(way)
        to_map = way if self.reads_list(way, otherwise=way.up) else way.back
        items, entries = self.ends(to_map.up)
        self._expect(items, to_map.reads, "array", "a list")
        self._expect(entries, to_map.writes, "object", "a map")
        self._expect((*items, Every.ITEM), to_map.reads, "object", "an object")
        key = (*items, Every.ITEM, self.by)
        if to_map.reads.get(key, ANYTHING).type != "integer":
            self._expect(key, to_map.reads, "string", "a string or an integer")
        if self.value is None:
            self._expect(
                (*entries, Every.VALUE), to_map.writes, "object", "an object, or `value` to name a field"
            )

    def _expect(self, path: Path, schemas: Mapping[Path, Schema], type_: str, wanted: str) -> None:
        schema = schemas.get(path, ANYTHING)
        if type_ not in types_of(schema.raw):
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
        others = {name: child for name, child in item.children.items() if name != self.by}
        return Shape.map_of(Shape(item.schema, others))

    def _as_list(self, entry: Shape) -> Shape:
        if self.value is None:
            return Shape.list_of(Shape(entry.schema, {**entry.children, self.by: Shape()}))
        return Shape.list_of(Shape(Schema({"type": "object"}), {self.by: Shape(), self.value: entry}))

    def follow_inside(self, inside: Path) -> Path:
        first, rest = inside[0], inside[1:]
        if first is Every.ITEM or isinstance(first, Where):
            is_entry_itself = rest[:1] in ((self.by,), (self.value,))
            return (Every.VALUE, *(rest[1:] if is_entry_itself else rest))
        return (Every.ITEM, *rest) if self.value is None else (Every.ITEM, self.value, *rest)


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
        raise refusal("index needs `by`, the name of the field that becomes the key")
    if value is not None and (not isinstance(value, str) or value in ("", by)):
        raise refusal("`value` of index is the name of a field other than `by`")
    return Index.between(from_, to, when, by=by, value=value, items_identity=Identity((by,)))
