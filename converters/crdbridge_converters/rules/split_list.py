"""The form of `split` and `join` in which the parts are the items of one list."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import Input, Way
from crdbridge_converters.rules.list_rule import ListRule
from crdbridge_converters.rules.plain_move import Mapper
from crdbridge_converters.schema.node import ANYTHING, types_of
from crdbridge_converters.schema.paths import Path, render

INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitList(ListRule):
    sep: str
    splits_going_up: bool

    def mapper(self, way: Way) -> Mapper:
        if way.up != self.splits_going_up:
            return self._text
        return partial(self._items, of_integers=(self.schemas(way)[1].items or ANYTHING).type == "integer")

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

    def check(self, way: Way) -> None:
        super().check(way)
        path, read = render(self.ends(way.up)[0]), self.schemas(way)[0]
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

    def follow_inside(self, inside: Path) -> Path:
        """An item is in the string, which has no parts that a path can name."""
        return ()
