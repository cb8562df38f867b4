"""A move whose change of value depends on the types that the two schemas declare for its ends."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import Way
from crdbridge_converters.rules.plain_move import Mapper, Move
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import INT_OR_STRING, Schema
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import UnfitValue, show

UNTYPED = "untyped"
"""The schema allows any value, or the field exists only between two rules."""
EITHER = "int-or-string"
NUMERIC = ("integer", "number")


class Types(NamedTuple):
    """Each is a type of OpenAPI, EITHER or UNTYPED."""

    low: str
    high: str


def type_of(schema: Schema) -> str:
    return EITHER if schema.raw.get(INT_OR_STRING) else schema.type or UNTYPED


@dataclass(frozen=True, eq=False, kw_only=True)
class TypedMove(Move):
    @abstractmethod
    def objection(self, types: Types) -> str | None:
        """Why the rule makes no sense between these types, if it makes none."""

    @abstractmethod
    def converter(self, types: Types, up: bool) -> Mapper:
        """It raises UnfitValue.

        There is one for any types, since a live CRD may have types that the file's does not.
        """

    def check(self, way: Way) -> None:
        super().check(way)
        types = self._types(way)
        if objection := self.objection(types):
            ends = f"from {render(self.low)} ({types.low}) to {render(self.high)} ({types.high})"
            raise RegistryError(f"{ends}: {objection}", self.origin)

    def mapper(self, way: Way) -> Mapper:
        return _reporting(self.converter(self._types(way), way.up))

    def _types(self, way: Way) -> Types:
        return Types(*map(type_of, self.schemas(way if way.up else way.back)))


@dataclass(frozen=True, eq=False, kw_only=True)
class TextAndCount(TypedMove):
    """One end is text, such as `90s`, and the other a whole number of `unit`."""

    unit: str

    @abstractmethod
    def to_count(self, text: Any) -> int:
        """Raises UnfitValue."""

    @abstractmethod
    def to_text(self, count: Any) -> str:
        """Raises UnfitValue."""

    def objection(self, types: Types) -> str | None:
        is_scalar = set(types) <= {"string", *NUMERIC, EITHER, UNTYPED}
        if not is_scalar or set(types) == {"string"} or set(types) <= set(NUMERIC):
            return "one end must be a string, and the other an integer"
        return None

    def converter(self, types: Types, up: bool) -> Mapper:
        high_is_text = _textual(types.high) > _textual(types.low)
        return self.to_text if up == high_is_text else self.to_count

    def shape_written(self, read: Shape, way: Way) -> Shape:
        written = {"string": "integer", "integer": "string", "number": "string"}.get(type_of(read.schema))
        return Shape(Schema({"type": written})) if written else Shape()


def _textual(type_: str) -> int:
    """How surely an end of this type is the text."""
    return {"integer": 0, "number": 0, "string": 2}.get(type_, 1)


def _reporting(convert: Mapper) -> Mapper:
    def mapper(value: Any) -> Any:
        try:
            return convert(value)
        except UnfitValue as error:
            raise ConversionError.of_value(value, str(error)) from None
        except ValueError as error:
            raise ConversionError(f"{show(value)} {error}") from None

    return mapper
