"""CEL's values and errors. Most values are Python's own. An optional is a tuple of one value or none."""

import base64
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface
from typing import Any

from crdbridge_converters.durations import SECOND
from crdbridge_converters.schema.formats import parse_formatted_duration
from crdbridge_converters.schema.node import ANYTHING, LIST_TYPE, Schema

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(Z|[+-](?:[01]\d|2[0-4]):(?:[0-5]\d|60))", re.A
)
_ESCAPES = {"underscores": "__", "dot": ".", "dash": "-", "slash": "/"}
_ESCAPE = re.compile(
    "__(underscores|dot|dash|slash)__|^__(true|false|null|in|as|break|const|continue|else|for|function|if"
    "|import|let|loop|package|namespace|return|var|void|while)__$"
)


class CelError(ValueError):
    """An expression does not compile, or fails."""


class CannotEvaluate(CelError):
    """A limit of this evaluator stopped it. The apiserver may give a value."""


class NoOverload(CelError):
    """An operator or a function was given a type that it does not take."""


class ReadsAbsent(CelError):
    """It read a variable, a field or an item that is not there."""


class Uint(int):
    """An unsigned integer, such as `1u`."""


class FieldBytes(bytes):
    text: str
    """The base64 that the field holds."""


@dataclass(frozen=True)
class Type:
    name: str


@dataclass(frozen=True, order=True)
class Duration:
    nanoseconds: int
    text: str | None = field(default=None, compare=False)
    """As the field spells it, if it was read from one."""


@dataclass(frozen=True, order=True)
class Timestamp:
    nanoseconds: int
    offset: int = field(default=0, compare=False)
    """In minutes east of UTC. Go keeps it, and `string` shows it."""
    text: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not -62135596800 <= self.nanoseconds // SECOND <= 253402300799:
            raise CelError("timestamp overflow")


def parse_offset(text: str) -> int:
    hours, minutes = map(int, text.split(":"))
    return hours * 60 + (-minutes if text.startswith("-") else minutes)


def parse_timestamp(text: str, field_text: str | None = None) -> Timestamp:
    if not (found := _TIMESTAMP.fullmatch(text)):
        raise CelError("is not a timestamp such as 2024-01-31T12:00:00Z")
    *numbers, fraction, zone = found.groups("")
    year, month, day, hour, minute, second = map(int, numbers)
    offset = 0 if zone == "Z" else parse_offset(zone)
    local = (datetime(year, month, day, hour, minute, second, tzinfo=UTC) - EPOCH) // timedelta(seconds=1)
    return Timestamp((local - offset * 60) * SECOND + int(fraction[:9].ljust(9, "0")), offset, field_text)


def field_named(name: str) -> str:
    """Kubernetes escapes a field's name that CEL could not read, as in `max__dash__age`."""
    return _ESCAPE.sub(lambda found: found[2] or _ESCAPES[found[1]], name) if "__" in name else name


@dataclass(eq=False)
class Fields(Mapping[Any, Any]):
    """A JSON object, whose values get their types as they are read."""

    raw: dict[str, Any]
    schema: Schema
    is_strict: bool

    def _key(self, name: Any) -> Any:
        return name if name in self.raw or self.schema.values or type(name) is not str else field_named(name)

    def __contains__(self, name: object) -> bool:
        """The apiserver counts a declared field that is null as absent."""
        key = self._key(name)
        return key in self.raw and (self.raw[key] is not None or key not in self.schema.properties)

    def __getitem__(self, name: Any) -> Any:
        key = self._key(name)
        return typed(self.raw[key], self.schema.child(key) or ANYTHING, self.is_strict)

    def __iter__(self) -> Iterator[str]:
        return iter(self.raw)

    def __len__(self) -> int:
        return len(self.raw)


class Items(list[Any]):
    """A JSON array. Its schema says whether order counts."""

    def __init__(self, items: list[Any], schema: Schema) -> None:
        super().__init__(items)
        self.schema = schema
        self.is_unordered = schema.raw.get(LIST_TYPE) in ("set", "map")


def typed(value: Any, schema: Schema, is_strict: bool = False) -> Any:
    """A JSON value, with the type that its schema gives it.

    The apiserver fails on reading a null field, or a string that it cannot parse as its format. So does a
    strict value. Any other gives the null or the string, since a stored object must stay readable.
    """
    if type(value) is dict:
        return Fields(value, schema, is_strict)
    if type(value) is list:
        return Items([typed(item, schema.items or ANYTHING, is_strict) for item in value], schema)
    if type(value) is str and has_own_type(schema):
        try:
            return _formatted(value, schema.raw["format"], is_strict)
        except ValueError:
            if is_strict:
                raise
    # JSON spells 2.0 as 2.
    return float(value) if type(value) is int and schema.type == "number" else value


def has_own_type(schema: Schema) -> bool:
    """Is it a string that CEL sees as something else?"""
    return schema.raw.get("format") in ("duration", "date", "date-time", "byte")


def _formatted(text: str, format: str, is_strict: bool) -> Any:
    if format == "duration":
        return Duration(parse_formatted_duration(text), text)
    if format == "byte":
        if is_strict and {"+", "/"} & set(text):
            raise CelError("the apiserver's CEL reads base64 only in the alphabet for URLs")
        data = FieldBytes(base64.b64decode(text, validate=True))
        data.text = text
        return data
    return parse_timestamp(f"{text}T00:00:00Z" if format == "date" else text, text)


def untyped(value: Any, is_result: bool = False) -> Any:
    """What was read from a field becomes what the field holds again, at any depth."""
    if isinstance(value, Fields):
        return value.raw
    if isinstance(value, dict):
        return {key: untyped(item, is_result) for key, item in value.items()}
    if isinstance(value, list):
        return [untyped(item, is_result) for item in value]
    if isinstance(value, tuple):
        if is_result:
            raise CelError("its result holds an optional: mark that entry with ?")
        return tuple(map(untyped, value))
    return int(value) if is_result and type(value) is Uint else getattr(value, "text", None) or value


_TYPE_NAMES: dict[type, str] = {
    type(None): "null_type",
    float: "double",
    str: "string",
    tuple: "optional_type",
    FieldBytes: "bytes",
    Items: "list",
    **dict.fromkeys((dict, Fields), "map"),
    **dict.fromkeys((IPv4Address, IPv6Address), "ip"),
    **dict.fromkeys((IPv4Interface, IPv6Interface), "cidr"),
}
_NUMBERS = {"int", "uint", "double"}
_JSON = {*_NUMBERS, "bool", "string", "list", "map"}


def type_name(kind: type) -> str:
    return _TYPE_NAMES.get(kind) or kind.__name__.lower()


def no_overload(function: str, *kinds: type) -> NoOverload:
    return NoOverload(f"No matching overloads found: {function}({', '.join(map(type_name, kinds))})")


def equal(one: Any, other: Any) -> bool:
    names = {type_name(type(one)), type_name(type(other))}
    if len(names) == 2:
        if names <= _NUMBERS:
            return compare(one, other) == 0 if one == one and other == other else False
        if names <= _JSON or "null_type" in names:
            return False
        raise no_overload("==", type(one), type(other))
    if "map" in names:
        return set(one) == set(other) and all(equal(one[key], other[key]) for key in one)
    if type(one) is Items and one.is_unordered:
        return len(one) == len(other) and all(contains(one, item) for item in other)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(equal, one, other))
    return bool(one == other)


def contains(items: list[Any], item: Any) -> bool:
    if type(item) in (str, int) and {type(item)}.issuperset(map(type, items)):
        return item in items  # Many times faster.
    return any(equal(item, each) for each in items)


def compare(one: Any, other: Any) -> int:
    """-1, 0 or 1."""
    names = {type_name(type(one)), type_name(type(other))}
    if "double" in names and names <= _NUMBERS:
        one, other = float(one), float(other)
        if one != one or other != other:
            raise CelError("NaN values cannot be ordered")
    elif not names <= _NUMBERS and (len(names) == 2 or names & {"list", "map", "null_type", "optional_type"}):
        raise no_overload("<", type(one), type(other))
    return int(one > other) - int(one < other)
