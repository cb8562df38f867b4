"""`cast`: a value gets the type that the other version declares."""

import re
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import msgspec

from crdbridge_converters.exact_numbers import INT32, as_integer, as_number, exact, parse_number
from crdbridge_converters.rules.base import Rule, When, conditions
from crdbridge_converters.rules.plain_move import Mapper, parse_ends
from crdbridge_converters.rules.typed_move import EITHER, UNTYPED, TypedMove, Types
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.values import TOO_DEEP, UnfitValue, canonical, decode, too_deep

_CONTAINERS = {"object", "array"}
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,9}")
_TRUE, _FALSE = ("true", "True", "TRUE", "t", "T", "1"), ("false", "False", "FALSE", "f", "F", "0")
"""What Go's strconv.ParseBool takes."""


@dataclass(frozen=True, eq=False, kw_only=True)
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

    def converter(self, types: Types, up: bool) -> Mapper:
        return _CONVERTERS.get(types.high if up else types.low, _to_untyped)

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


def _to_number(value: Any) -> int | float:
    return as_number(_number_in(value))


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
    "number": _to_number,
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
    low, high = parse_ends(from_, to, maps=True)
    return Cast(low=low, high=high, when=conditions(when))
