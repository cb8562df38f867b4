"""The form of `split` and `join` in which the parts are the items of one list."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import Input, Way
from crdbridge_converters.rules.list_rule import Converted, Converter, ListRule
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import ANYTHING, Schema, types_of
from crdbridge_converters.schema.paths import Path, render
from crdbridge_converters.values import same

INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitList(ListRule):
    sep: str
    splits_going_up: bool

    def converter(self, way: Way, outputs: Mapping[Path, Schema]) -> Converter:
        read, written = self.schemas(way, outputs)
        splits = way.up == self.splits_going_up
        of_integers = (((written if splits else read).items) or ANYTHING).type == "integer"

        def to_list(text: Any) -> Converted:
            items = self._items(text, of_integers)
            return Converted(items, is_reversible=self._text(items) == text)

        def to_text(items: Any) -> Converted:
            text = self._text(items)
            try:
                return Converted(text, is_reversible=same(self._items(text, of_integers), items))
            except ConversionError:
                return Converted(text, is_reversible=False)

        return to_list if splits else to_text

    def _items(self, text: Any, of_integers: bool) -> list[Any]:
        if not isinstance(text, str):
            raise ConversionError.of_value(text, "is not a string")
        pieces = text.split(self.sep) if text else []
        if not of_integers:
            return pieces
        for piece in pieces:
            if not INTEGER.fullmatch(piece):
                raise ConversionError.of_value(piece, "is not a whole number, which each item must be")
        return [int(piece) for piece in pieces]

    def _text(self, items: Any) -> str:
        if type(items) is not list:
            raise ConversionError.of_value(items, "is not a list")
        for item in items:
            if type(item) not in (str, int):
                raise ConversionError.of_value(item, "is neither a string nor a whole number", "the item")
        return self.sep.join(map(str, items))

    def check(self, way: Way, outputs: Mapping[Path, Schema]) -> None:
        super().check(way, outputs)
        path, read = render(self.ends(way.up)[0]), self.schemas(way, outputs)[0]
        items = read.items or ANYTHING
        if way.up == self.splits_going_up:
            if "string" not in types_of(read.raw):
                raise RegistryError(f"{path} is of type {read.type_name}, not a string", self.origin)
        elif "array" not in types_of(read.raw):
            reason = f"{path} is of type {read.type_name}, but one path for all the parts must be a list"
            raise RegistryError(reason, self.origin)
        elif items.type not in (None, "string", "integer"):
            reason = f"{path} has items of type {items.type_name}, not strings or integers"
            raise RegistryError(reason, self.origin)

    def inputs(self, way: Way) -> list[Input]:
        sep = self.sep
        texts = ("", "1", f"2{sep}1", f"1{sep}2{sep}1")
        lists: tuple[Any, ...] = ([], [""], ["b", "a"], [f"a{sep}b", "c"], [2, 1, 2])
        return [Input(self.ends(way.up)[0], texts if way.up == self.splits_going_up else lists)]

    def reshape(self, shape: Shape, way: Way) -> None:
        old, new = self.ends(way.up)
        shape.take(old)
        shape.put(new, Shape())

    def follow_inside(self, inside: Path) -> Path:
        """An item is in the string, which has no parts that a path can name."""
        return ()
