"""`split`: one string becomes several fields."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import (
    UNSURE,
    Action,
    Input,
    Outcome,
    Rule,
    Way,
    When,
    caller,
    conditions,
    parse_path,
)
from crdbridge_converters.rules.fields import ABSENT, Fields, holder, put, take
from crdbridge_converters.rules.scope import check_same_scope, for_each, split_scope
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.values import Object, canonical, dig, show

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Split(Rule):
    whole: Path
    parts: tuple[Path, ...]
    sep: str
    absent: str | None

    def action(self, way: Way, outputs: Mapping[Path, Schema]) -> Action:
        scope, (whole, *parts) = split_scope(self.whole, *self.parts)
        if way.up:
            integers = [path in outputs and outputs[path].type == "integer" for path in self.parts]
            return for_each(self, way, scope, whole, self._splitting(whole, parts, integers))
        return for_each(self, way, scope, whole, self._joining(whole, parts))

    def _splitting(self, whole: Fields, parts: list[Fields], integers: list[bool]) -> Action:
        group = _group_of(whole, parts)

        def change(node: Object) -> Outcome:
            text = take(node, whole)
            if text is ABSENT or text is None:
                return UNSURE
            pieces = text.split(self.sep) if isinstance(text, str) else []
            if len(pieces) != len(parts):
                raise ConversionError(f"{show(text)} is not {len(parts)} parts separated by {show(self.sep)}")
            if group:
                put(node, group, {}, keep=True)
            for fields, piece, integer in zip(parts, pieces, integers, strict=True):
                if piece == self.absent or (integer and not piece):
                    continue
                if integer and not _INTEGER.fullmatch(piece):
                    raise ConversionError(f"{show(piece)} is not a whole number, which {fields[-1]} must be")
                put(node, fields, int(piece) if integer else piece)
            return UNSURE

        return change

    def _joining(self, whole: Fields, parts: list[Fields]) -> Action:
        group = _group_of(whole, parts)

        def change(node: Object) -> Outcome:
            has_group = bool(group) and holder(node, parts[0]) is not None
            values = [take(node, fields) for fields in parts]
            if group and dig(node, *group) == {}:
                take(node, group)
            has_value = any(value is not ABSENT and value is not None for value in values)
            if has_value or (has_group and self.absent is not None):
                put(node, whole, self.sep.join(map(self._spell, values)))
            return UNSURE

        return change

    def _spell(self, value: Any) -> str:
        if value is ABSENT or value is None:
            return self.absent or ""
        return value if isinstance(value, str) else canonical(value).decode()

    def inputs(self, way: Way) -> list[Input]:
        pieces = ("1", "a", "", self.absent or "0")
        if way.up:
            return [Input(self.whole, tuple(self.sep.join([piece] * len(self.parts)) for piece in pieces))]
        return [Input(path, (*pieces, f"a{self.sep}b")) for path in self.parts]

    def reshape(self, shape: Shape, way: Way) -> None:
        read, written = ((self.whole,), self.parts) if way.up else (self.parts, (self.whole,))
        for path in read:
            shape.take(path)
        for path in written:
            shape.put(path, Shape())


def _group_of(whole: Fields, parts: list[Fields]) -> Fields:
    """The object that the parts have to themselves, if any. An empty one means that all are absent."""
    group = parts[0][:-1]
    shared = all(part[:-1] == group for part in parts)
    holds_whole = whole[:-1][: len(group)] == group
    return group if shared and not holds_whole else ()


def split(from_: str, into: Sequence[str], sep: str, absent: str | None = None, *, when: When = None) -> Rule:
    """Split one string into several fields. A part equal to `absent` is left out."""
    if isinstance(into, str) or len(set(into)) != len(into) or len(into) < 2 or not sep:
        raise RegistryError("split needs a list of two or more different paths, and a separator", caller())
    whole, parts = parse_path(from_), tuple(map(parse_path, into))
    check_same_scope(whole, *parts)
    return Split(whole=whole, parts=parts, sep=sep, absent=absent, when=conditions(when))
