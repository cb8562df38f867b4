"""`cast`, `scale`, `duration` and `quantity`: moves that go by the types declared for their two ends."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import msgspec

from crdbridge_converters.durations import AS_GO_WRITES, SECOND, UNITS, format_duration, parse_duration
from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.quantity_text import SUFFIXES, format_quantity, parse_quantity
from crdbridge_converters.rules.arguments import When, refusal
from crdbridge_converters.rules.base import Rule, Way
from crdbridge_converters.rules.move import Check, Mapper, Move
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.formats import format_of, parse_formatted_duration
from crdbridge_converters.schema.node import INT_OR_STRING, Schema
from crdbridge_converters.schema.paths import Path, render
from crdbridge_converters.values import (
    INT32,
    INT64,
    TOO_DEEP,
    UnfitValue,
    as_integer,
    as_number,
    canonical,
    decode,
    exact,
    parse_number,
    show,
    too_deep,
    whole,
)

UNTYPED = "untyped"
"""The schema allows any value, or the field exists only between two rules."""
EITHER = "int-or-string"
NUMERIC = ("integer", "number")
_TEXTUAL = {"integer": 0, "number": 0, "string": 2}
"""How surely an end of this type is the text, and not the count. Any other type has 1."""
_CONTAINERS = {"object", "array"}
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,9}")
_NO_DIGITS = re.compile(r"^(?=.)[+-]?\.?(?=[a-zA-Z]*$)")
_TRUE, _FALSE = ("true", "True", "TRUE", "t", "T", "1"), ("false", "False", "FALSE", "f", "F", "0")
"""What Go's strconv.ParseBool takes."""


class Types(NamedTuple):
    """Each is a type of OpenAPI, EITHER or UNTYPED."""

    low: str
    high: str


def type_of(schema: Schema) -> str:
    return EITHER if schema.raw.get(INT_OR_STRING) else schema.type or UNTYPED


class TypedMove(Move, ABC):
    @abstractmethod
    def objection(self, types: Types) -> str | None:
        """Why the rule makes no sense between these types, if it makes none."""

    @abstractmethod
    def converter(self, types: Types, way: Way) -> Mapper:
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
        convert = self.converter(self._types(way), way)

        def reporting(value: Any) -> Any:
            try:
                return convert(value)
            except UnfitValue as error:
                raise ConversionError.of_value(value, str(error)) from None
            except ValueError as error:
                raise ConversionError(f"{show(value)} {error}") from None

        return reporting

    def _types(self, way: Way) -> Types:
        return Types(*map(type_of, self.schemas(way if way.up else way.back)))


class TextAndCount(TypedMove):
    """One end is text, such as `90s`, and the other a whole number of `unit`."""

    unit: str

    def objection(self, types: Types) -> str | None:
        is_scalar = set(types) <= {"string", *NUMERIC, EITHER, UNTYPED}
        if not is_scalar or set(types) == {"string"} or set(types) <= set(NUMERIC):
            return "one end must be a string, and the other an integer"
        return None

    def gives_text(self, types: Types, up: bool) -> bool:
        high_is_text = _TEXTUAL.get(types.high, 1) > _TEXTUAL.get(types.low, 1)
        return up == high_is_text

    def shape_written(self, read: Shape, way: Way) -> Shape:
        written = {"string": "integer", "integer": "string", "number": "string"}.get(type_of(read.schema))
        return Shape(Schema({"type": written})) if written else Shape()


class Cast(TypedMove):
    def objection(self, types: Types) -> str | None:
        if set(types) == {UNTYPED}:
            return "cast needs a schema that declares the type of one end"
        if set(types) == {"array"}:
            return "both ends are lists; to cast their items, end each path with []"
        if types.low == types.high:
            return "both ends have the same type, so there is nothing to cast; use move"
        if _CONTAINERS & set(types):
            if "string" not in types:
                return "an object or a list can be cast only to a string, which holds it as JSON"
            if ("metadata", "labels") in (self.low[:2], self.high[:2]):
                return "a label cannot hold JSON; use an annotation"
        return None

    def converter(self, types: Types, way: Way) -> Mapper:
        return _CONVERTERS.get(types.high if way.up else types.low, _to_untyped)

    def follow_inside(self, inside: Path) -> Path:
        """All that is in an object or a list goes into the one string."""
        return ()


def _to_string(value: Any) -> str:
    return value if type(value) is str else canonical(value).decode()


def _number_in(value: Any) -> Fraction:
    if type(value) is str:
        return parse_number(value)
    return exact(int(value) if type(value) is bool else value)


def _to_integer(value: Any) -> int:
    number = _number_in(value)
    if type(value) is str and number.denominator != 1:
        raise UnfitValue("is not a whole number")
    return as_integer(number)


def _to_boolean(value: Any) -> bool:
    if type(value) in (bool, int, float):
        return bool(value)
    if value not in _TRUE + _FALSE:
        raise UnfitValue("is neither true nor false")
    return value in _TRUE


def _to_int_or_string(value: Any) -> int | str:
    if type(value) is str:
        return int(value) if _PLAIN_INTEGER.fullmatch(value) and int(value) in INT32 else value
    if type(value) in (int, float) and value == int(value):
        return as_integer(exact(value))
    return _to_string(value)


def _parse_json(value: Any, wanted: tuple[type, ...], name: str) -> Any:
    if type(value) is str:
        try:
            value = decode(value)
        except msgspec.MsgspecError as error:  # Its text has a position, and none of the input.
            raise UnfitValue(f"is not {name} in JSON: {error}") from None
        except RecursionError:
            raise UnfitValue(f"is {TOO_DEEP}") from None
        if too_deep(value):
            raise UnfitValue(f"is {TOO_DEEP}")
    if type(value) not in wanted:
        raise UnfitValue(f"is not {name} in JSON")
    return value


def _to_untyped(value: Any) -> Any:
    with suppress(ValueError):
        return _parse_json(value, (dict, list), "an object or a list")
    return value


_CONVERTERS: dict[str, Mapper] = {
    "string": _to_string,
    "integer": _to_integer,
    "number": lambda value: as_number(_number_in(value)),
    "boolean": _to_boolean,
    "object": partial(_parse_json, wanted=(dict,), name="an object"),
    "array": partial(_parse_json, wanted=(list,), name="a list"),
    EITHER: _to_int_or_string,
}


def cast(from_: str, to: str, *, when: When = None) -> Rule:
    """Give a value the type that the other version's schema declares. Labels and annotations are strings.

    - To a string: `80`, `1.5`, `true`, and compact JSON with sorted keys for an object or a list.
    - To an integer: decimal text that is whole, a number with its fraction cut off, or 1 and 0 for a boolean.
    - To a number: decimal text, an integer, or 1 and 0 for a boolean.
    - To a boolean: text that Go's `strconv.ParseBool` takes, or a number, of which only 0 is false.
    - To an object or a list: JSON text of that type.
    - To an int-or-string: a whole number, or the plain text of a 32-bit one, is an integer. The rest is text.
    - To a field with no type: JSON text of an object or a list is parsed. The rest stays as it is.

    Any other value, such as `http` or an empty string towards an integer, fails the conversion, as does a
    number that does not fit in 64 bits. `when` can pass such values over. A null stays null. Carry keeps what
    would not come back, such as a fraction, `007`, or the spaces in JSON.

    `from_` may equal `to`. These are refused at start: ends of the same type, an object or a list with
    anything but a string, and JSON in a label. In managedFields, whoever owned a part of an object owns all
    of its text.
    """
    return Cast.between(from_, to, when)


class Scale(TypedMove):
    factor: Fraction

    def objection(self, types: Types) -> str | None:
        if set(types) <= {*NUMERIC, EITHER, UNTYPED}:
            return None
        hint = "; cast converts a string to one" if "string" in types else ""
        return f"scale needs a number at each end{hint}"

    def converter(self, types: Types, way: Way) -> Mapper:
        target, factor = (types.high, self.factor) if way.up else (types.low, 1 / self.factor)
        if target in ("integer", EITHER):
            return partial(_scaled_integer, factor=factor)
        return lambda value: as_number(exact(value) * factor)

    def shape_written(self, read: Shape, way: Way) -> Shape:
        return Shape(Schema({"type": "number"}))


def _scaled_integer(value: Any, factor: Fraction) -> int:
    product = exact(value) * factor
    nearest = as_integer(round(product))
    # No float is a third, so 20 seconds are 0.3333333333333333 minutes, and those must not be cut to 19.
    if type(value) is float and as_number(nearest / factor) == value:
        return nearest
    return as_integer(product)


def _parse_factor(factor: object) -> Fraction:
    with suppress(ValueError, ZeroDivisionError):
        above, slash, below = str(factor).partition("/")
        if parsed := parse_number(above.strip()) / (parse_number(below.strip()) if slash else 1):
            return parsed
    raise refusal(f'factor is a number other than 0, or a ratio such as "1/60", not {factor!r}')


def scale(from_: str, to: str, factor: int | float | str, *, when: When = None) -> Rule:
    """Multiply a number by `factor` going up, and divide it going down.

    `factor` is a number other than 0, or a ratio such as "1/60". The arithmetic is exact, on numbers as they
    are written: 0.07 times 100 is 7. Towards an integer or an int-or-string, a fraction is cut off. Towards a
    number, the result is the nearest that 64 bits hold. Carry keeps what either loses.

    An end that is a string, a boolean, a list or an object is refused at start. `from_` may equal `to`. A
    value that is no number, such as `50%` in an int-or-string, and a result that does not fit in 64 bits fail
    the conversion. A null stays null.
    """
    return Scale.between(from_, to, when, factor=_parse_factor(factor))


class Duration(TextAndCount):
    def to_count(self, parse: Callable[[str], int], text: Any) -> int:
        nanoseconds, size = parse(text if isinstance(text, str) else ""), UNITS[self.unit]
        return nanoseconds // size if nanoseconds >= 0 else -(-nanoseconds // size)

    def to_text(self, count: Any) -> str:
        return format_duration(whole(count) * UNITS[self.unit])

    def objection(self, types: Types) -> str | None:
        return None if set(types) == {"string"} else super().objection(types)

    def converter(self, types: Types, way: Way) -> Mapper:
        if set(types) == {"string"}:
            return _respelled
        if self.gives_text(types, way.up):
            return self.to_text
        takes_words = format_of(self.schemas(way)[0].raw) == "duration"
        return partial(self.to_count, parse_formatted_duration if takes_words else parse_duration)

    def maps_back(self, way: Way) -> Check:
        """Every count comes back, and so does the usual text. Only the rest is tried."""
        by_trying, holds_seconds = super().maps_back(way), UNITS[self.unit] <= SECOND

        def check(value: Any, result: Any) -> bool:
            if type(value) is int or (holds_seconds and type(value) is str and AS_GO_WRITES.fullmatch(value)):
                return True
            return by_trying(value, result)

        return check


def _respelled(text: Any) -> Any:
    """What is no duration fits the other string too, and refusing it would fail every list."""
    try:
        return format_duration(parse_duration(text)) if isinstance(text, str) else text
    except ValueError:
        return text


def duration(from_: str, to: str, unit: str = "s", *, when: When = None) -> Rule:
    """Convert between a Go duration, such as `1m30s`, and a whole number of `unit`: ns, us, ms, s, m or h.

    It works either way round: the duration is at the end that is a string, or that is not an integer or a
    number. Where the schemas do not tell, it is at `from_`. Between two strings it only writes the duration
    as Go does. Two numbers, and an end of any other type, are refused at start. `from_` may equal `to`.

    A fraction of `unit` is cut off, and a duration is written as Go writes it: 90 becomes `1m30s`. Carry
    keeps the fraction and any other spelling. Text that is no duration, a number that is not whole, and more
    than 292 years fail the conversion. A null stays null. A field with `format: duration` is read as the
    apiserver reads it, so it may also hold `7d` or `2 weeks`.
    """
    if unit not in UNITS:
        raise refusal(f"unit is one of ns, us, ms, s, m and h, not {unit!r}")
    return Duration.between(from_, to, when, unit=unit)


class Quantity(TextAndCount):
    def converter(self, types: Types, way: Way) -> Mapper:
        return self.to_text if self.gives_text(types, way.up) else self.to_count

    def to_count(self, text: Any) -> int:
        # Go reads one with no digits, such as `Gi`, as zero.
        count = parse_quantity(_NO_DIGITS.sub("0", str(text))) / SUFFIXES[self.unit]
        return min(math.ceil(count), INT64[-1]) if count > 0 else max(math.floor(count), INT64[0])

    def to_text(self, count: Any) -> str:
        return format_quantity(as_integer(whole(count)), self.unit)


def quantity(from_: str, to: str, unit: str = "", *, when: When = None) -> Rule:
    """Convert between a Kubernetes quantity, such as `1Gi` or `250m`, and a whole number of `unit`.

    `unit` is a quantity's suffix: n, u, m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi or Ei. With none, the number
    counts bytes, cores or whatever the quantity does.

    It works either way round: the quantity is at the end that is a string, or that is not an integer or a
    number, such as an int-or-string. Where the schemas do not tell, it is at `from_`. Two strings, two
    numbers, and an end of any other type are refused at start. `from_` may equal `to`.

    A fraction of `unit` is rounded away from zero, as Go's `Quantity.Value` does, so a small limit never
    becomes 0. A quantity is written as a string, with the largest suffix that leaves no fraction: a binary
    one if `unit` is binary (2048 Mi is `2Gi`), and otherwise a decimal one (2000 m is `2`). Carry keeps the
    fraction and any other spelling. A quantity too large for 64 bits gives the largest number that fits,
    and is carried too. Text that is no quantity and a number that is not whole fail the conversion. A null
    stays null.
    """
    if not isinstance(unit, str) or unit not in SUFFIXES:
        known = ", ".join(suffix for suffix in SUFFIXES if suffix)
        raise refusal(f"unit is empty or one of {known}, not {unit!r}")
    return Quantity.between(from_, to, when, unit=unit)
