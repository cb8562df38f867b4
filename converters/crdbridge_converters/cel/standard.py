"""CEL's operators and functions, with its extensions, as Go's library computes them.

Each table maps a signature to a function. A method's receiver is its first parameter, `|` parts the types
that a parameter may have, and `?` marks one that may be left out. A function that raises ValueError or the
like makes its expression fail.
"""

import base64
import math
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from functools import cmp_to_key, partial
from typing import Any
from zoneinfo import ZoneInfo

import re2

from crdbridge_converters.cel.values import (
    EPOCH,
    CannotEvaluate,
    CelError,
    Duration,
    Fields,
    Items,
    ReadsAbsent,
    Timestamp,
    Type,
    Uint,
    compare,
    contains,
    equal,
    no_overload,
    parse_offset,
    parse_timestamp,
    type_name,
)
from crdbridge_converters.durations import SECOND, UNITS, parse_duration

Table = dict[str, Callable[..., Any]]
ORDER = cmp_to_key(compare)


def _int(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise CelError("integer overflow")
    return int(number)


def _uint(number: int) -> Uint:
    if not 0 <= number < 2**64:
        raise CelError("unsigned integer overflow")
    return Uint(number)


def _quotient(one: int, other: int, problem: str = "divide by zero") -> int:
    """Go rounds towards zero."""
    if not other:
        raise CelError(problem)
    return abs(one) // abs(other) * (1 if (one < 0) == (other < 0) else -1)


def _concatenated(one: list[Any], other: list[Any]) -> list[Any]:
    """A list of type `set` takes no item twice. In one of type `map`, an item replaces one with its keys."""
    if not (isinstance(one, Items) and one.is_unordered):
        return one + other
    keys = one.schema.list_keys
    if not keys:
        return Items(_distinct(one + other), one.schema)
    places = {repr([item.get(key) for key in keys]): at for at, item in enumerate(one)}
    merged = Items(one, one.schema)
    for item in other:
        at = places.get(repr([item.get(key) for key in keys]), len(merged))
        merged[at : at + 1] = [item]
    return merged


def _distinct(items: list[Any]) -> list[Any]:
    return [item for at, item in enumerate(items) if not contains(items[:at], item)]


def find(holder: Any, key: Any) -> tuple[Any, ...]:
    """A field, a map's value or a list's item, as an optional."""
    if type(holder) is tuple:
        return find(holder[0], key) if holder else ()
    if isinstance(holder, list) and type(key) in (int, Uint):
        return (holder[key],) if 0 <= key < len(holder) else ()
    if isinstance(holder, dict | Fields) and isinstance(key, str | int | float):
        return (holder[key],) if key in holder else ()
    if type(key) is not str:
        raise no_overload("[]", type(holder), type(key))
    return ()


def select(holder: Any, key: Any) -> Any:
    """From an optional, it gives an optional."""
    found = find(holder, key)
    if type(holder) is tuple:
        return found
    if found:
        return found[0]
    if type(holder) is Fields and not holder.is_strict and holder.get(key, ...) is None:
        return None
    raise ReadsAbsent(f"no such key: {key}")


def _operators() -> Table:
    table: Table = {
        "_==_(dyn, dyn)": equal,
        "_!=_(dyn, dyn)": lambda one, other: not equal(one, other),
        "_<_(dyn, dyn)": lambda one, other: compare(one, other) < 0,
        "_<=_(dyn, dyn)": lambda one, other: compare(one, other) <= 0,
        "_>_(dyn, dyn)": lambda one, other: compare(one, other) > 0,
        "_>=_(dyn, dyn)": lambda one, other: compare(one, other) >= 0,
        "!_(bool)": operator.not_,
        "-_(int)": lambda number: _int(-number),
        "-_(double)": operator.neg,
        "_/_(double, double)": lambda a, b: a / b if b else a * math.copysign(math.inf, b),
        "_+_(string, string)": operator.add,
        "_+_(bytes, bytes)": operator.add,
        "_+_(list, list)": _concatenated,
        "@in(dyn, list)": lambda item, items: contains(items, item),
        "@in(dyn, map)": lambda key, holder: bool(find(holder, key)),
        "_[_](dyn, dyn)": select,
        "_[?_](dyn, dyn)": find,
        "_?._(dyn, dyn)": find,
        "size(string|bytes|list|map)": len,
    }
    for name, compute in {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul}.items():
        table[f"{name}(double, double)"] = compute
    for kind, fit in {"int": _int, "uint": _uint}.items():
        table |= {
            f"_+_({kind}, {kind})": lambda a, b, fit=fit: fit(a + b),
            f"_-_({kind}, {kind})": lambda a, b, fit=fit: fit(a - b),
            f"_*_({kind}, {kind})": lambda a, b, fit=fit: fit(a * b),
            f"_/_({kind}, {kind})": lambda a, b, fit=fit: fit(_quotient(a, b)),
            f"_%_({kind}, {kind})": lambda a, b, fit=fit: fit(
                a - b * fit(_quotient(a, b, "modulus by zero"))
            ),
        }
    return table


_DECIMAL_DOUBLE = r"[+-]?(([0-9][0-9_]*\.?|\.[0-9])[0-9_]*(e[+-]?[0-9_]+)?|inf|infinity)|nan"


def _matching(pattern: str, text: str) -> str:
    """Python's conversions take more than Go's, such as spaces and the digits of other scripts."""
    if not re.fullmatch(pattern, text, re.A | re.I):
        raise CelError("type conversion error")
    return text


def _parse_double(text: str) -> float:
    if re.fullmatch(r"[+-]?0x[0-9a-f.]+p[+-]?[0-9]+", text, re.I):
        return float.fromhex(text)
    number = float(_matching(_DECIMAL_DOUBLE, text))
    if math.isinf(number) and "inf" not in text.lower():
        raise CelError("double overflow")
    return number


def _double_text(number: float) -> str:
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else f"{number:+}".title()
    if not number or 1e-4 <= abs(number) < 1e6:
        return repr(number).removesuffix(".0")
    digits, exponent = f"{Decimal(repr(number)).normalize():e}".split("e")
    return f"{digits}e{int(exponent):+03}"


_CONVERSIONS: Table = {
    "dyn(dyn)": lambda value: value,
    "type(dyn)": lambda value: Type(type_name(type(value))),
    "int(int|uint)": _int,
    # Go refuses the least int here, though it fits.
    "int(double)": lambda number: int(math.copysign(1, number)) * _int(int(abs(number))),
    "int(string)": lambda text: _int(int(_matching("[+-]?[0-9]+", text))),
    "uint(int|uint|double)": _uint,
    "uint(string)": lambda text: _uint(int(_matching("[0-9]+", text))),
    "double(int|uint|double)": float,
    "double(string)": _parse_double,
    "bool(bool)": bool,
    "bool(string)": lambda text: _matching("(?-i:[01tfTF]|[tT]rue|TRUE|[fF]alse|FALSE)", text)[0] in "1tT",
    "bytes(bytes)": bytes,
    "bytes(string)": str.encode,
    **dict.fromkeys(("string(string)", "string(int)", "string(uint)"), str),
    "string(bool)": lambda value: str(value).lower(),
    "string(double)": _double_text,
    "string(bytes)": bytes.decode,
    "base64.encode(bytes)": lambda data: base64.b64encode(data).decode(),
    "base64.decode(string)": lambda text: base64.b64decode(text + "=" * (-len(text) % 4), validate=True),
}


def _in_units(span: Duration, unit: int) -> float:
    whole = _quotient(span.nanoseconds, unit)
    return whole + (span.nanoseconds - whole * unit) / unit


def _local(time: Timestamp, zone: str = "") -> datetime:
    utc = EPOCH + timedelta(microseconds=time.nanoseconds // 1000)
    if zone in ("", "UTC"):
        return utc
    return utc.astimezone(timezone(timedelta(minutes=parse_offset(zone))) if ":" in zone else ZoneInfo(zone))


def _timestamp_text(time: Timestamp) -> str:
    local = (_local(time) + timedelta(minutes=time.offset)).isoformat()[:19]
    fraction = f".{time.nanoseconds % SECOND:09}".rstrip(".0")
    hours, minutes = divmod(abs(time.offset), 60)
    zone = f"{'-' if time.offset < 0 else '+'}{hours:02}:{minutes:02}" if time.offset else "Z"
    return local + fraction + zone


def _later(time: Timestamp, nanoseconds: int) -> Timestamp:
    return replace(time, nanoseconds=time.nanoseconds + nanoseconds, text=None)


def _times() -> Table:
    table: Table = {
        "duration(duration)": lambda span: span,
        "duration(string)": lambda text: Duration(parse_duration(text)),
        "timestamp(timestamp)": lambda time: time,
        "timestamp(string)": parse_timestamp,
        "timestamp(int)": lambda seconds: Timestamp(seconds * SECOND),
        "int(duration)": lambda span: span.nanoseconds,
        "int(timestamp)": lambda time: time.nanoseconds // SECOND,
        "string(duration)": lambda span: f"{Decimal(repr(_in_units(span, SECOND))).normalize():f}s",
        "string(timestamp)": _timestamp_text,
        "_+_(duration, duration)": lambda a, b: Duration(_int(a.nanoseconds + b.nanoseconds)),
        "_+_(timestamp, duration)": lambda time, span: _later(time, span.nanoseconds),
        "_+_(duration, timestamp)": lambda span, time: _later(time, span.nanoseconds),
        "_-_(timestamp, duration)": lambda time, span: _later(time, -span.nanoseconds),
        "_-_(duration, duration)": lambda a, b: Duration(_int(a.nanoseconds - b.nanoseconds)),
        "_-_(timestamp, timestamp)": lambda a, b: Duration(_int(a.nanoseconds - b.nanoseconds)),
        "getHours(duration)": lambda span: int(_in_units(span, UNITS["h"])),
        "getMinutes(duration)": lambda span: int(_in_units(span, UNITS["m"])),
        "getSeconds(duration)": lambda span: int(_in_units(span, SECOND)),
        "getMilliseconds(duration)": lambda span: _quotient(span.nanoseconds, UNITS["ms"]),
    }
    parts: dict[str, Callable[[datetime], int]] = {
        "getFullYear": lambda time: time.year,
        "getMonth": lambda time: time.month - 1,
        "getDayOfYear": lambda time: time.timetuple().tm_yday - 1,
        "getDayOfMonth": lambda time: time.day - 1,
        "getDate": lambda time: time.day,
        "getDayOfWeek": lambda time: time.isoweekday() % 7,
        "getHours": lambda time: time.hour,
        "getMinutes": lambda time: time.minute,
        "getSeconds": lambda time: time.second,
        "getMilliseconds": lambda time: time.microsecond // 1000,
    }
    for name, part in parts.items():
        table[f"{name}(timestamp, string?)"] = lambda *given, part=part: part(_local(*given))
    return table


_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_QUOTED = str.maketrans(dict(zip('\a\b\f\n\r\t\v\\"', (f"\\{each}" for each in 'abfnrtv\\"'), strict=True)))
_RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "+")
_QUIET = re2.Options()
_QUIET.log_errors = False


def pattern_of(text: str) -> Any:
    try:
        return re2.compile(text, _QUIET)
    except re2.error:
        raise CelError("the regular expression is invalid") from None


def _slice(whole: Any, start: int, end: int | None = None) -> Any:
    if not 0 <= start <= (len(whole) if end is None else end) <= len(whole):
        raise CelError("index out of range")
    return whole[start:end]


def _index(text: str, part: str, start: int = 0, backwards: bool = False) -> int:
    if not part:
        return start
    if start < 0:
        raise CelError("index out of range")
    if start >= len(text):
        return -1
    return text.rfind(part, 0, start + len(part)) if backwards else text.find(part, start)


def _split(text: str, separator: str, most: int = -1) -> list[str]:
    if most == 0:
        return []
    if separator:
        return text.split(separator, max(most - 1, -1))
    return [*text[: most - 1], text[most - 1 :]] if 0 < most < len(text) else list(text)


def _join(items: list[Any], separator: str = "") -> str:
    if not all(type(item) is str for item in items):
        raise no_overload("join", list)
    return separator.join(items)


def _shown(value: Any, is_inside: bool = False) -> str:
    """For `%s`. Inside a list or a map, Go writes much as CEL's literals are written."""
    kind = type_name(type(value))
    if kind == "list":
        return f"[{', '.join(_shown(item, True) for item in value)}]"
    if kind == "map":
        entries = sorted((_shown(key, True), _shown(value[key], True)) for key in value)
        return f"{{{', '.join(map(':'.join, entries))}}}"
    if value is None:
        return "null"
    convert = FUNCTIONS.get(f"string({kind})")
    if convert is None:
        raise CannotEvaluate(f"format does not take %s with this {kind}")
    text: str = convert(value)
    if not is_inside or kind in ("int", "uint", "bool"):
        return text
    if kind == "double":
        return f"{value:f}" if math.isfinite(value) else f'"{text}"'
    if not text.translate(_QUOTED).isprintable():
        raise CannotEvaluate("format cannot quote a character that does not print")
    quoted = f'"{text.translate(_QUOTED)}"'
    return {"string": quoted, "bytes": f"b{quoted}"}.get(kind, f"{kind}({quoted})")


def _format(text: str, values: list[Any]) -> str:
    remaining = list(values)

    def clause(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        if not remaining:
            raise CelError("format has more clauses than values")
        value, verb = remaining.pop(0), found[2]
        if verb == "s":
            return _shown(value)
        if verb == "f" and type(value) in (int, float) and math.isfinite(value):
            return f"{value + 0.0:,.{found[1] or 6}f}"
        if verb == "e" and type(value) in (int, float) and math.isfinite(value):
            # Go takes the precision for a width.
            digits, exponent = f"{value + 0.0:e}".split("e")
            return f"{digits}\N{MULTIPLICATION SIGN}10{exponent.translate(_RAISED)}".rjust(int(found[1] or 0))
        if verb in ("x", "X") and isinstance(value, str | bytes):
            digits = (value.encode() if isinstance(value, str) else value).hex()
            return digits.upper() if verb == "X" else digits
        if verb in set("dboxX") and (type(value) in (int, Uint) or (verb, type(value)) == ("b", bool)):
            return format(value, verb)
        raise CannotEvaluate(f"format does not take %{verb} with this {type_name(type(value))}")

    return re.sub(r"%(?:\.([0-9]+))?(.?)", clause, text)


_STRINGS: Table = {
    "contains(string, string)": operator.contains,
    "startsWith(string, string)": str.startswith,
    "endsWith(string, string)": str.endswith,
    "matches(string, string)": lambda text, pattern: pattern_of(pattern).search(text) is not None,
    "charAt(string, int)": lambda text, index: _slice(text, index)[:1],
    "substring(string, int, int?)": _slice,
    "indexOf(string, string, int?)": _index,
    "lastIndexOf(string, string)": str.rfind,
    "lastIndexOf(string, string, int)": partial(_index, backwards=True),
    "lowerAscii(string)": lambda text: text.encode().lower().decode(),
    "upperAscii(string)": lambda text: text.encode().upper().decode(),
    "replace(string, string, string, int?)": str.replace,
    "split(string, string, int?)": _split,
    "trim(string)": lambda text: text.strip(_SPACES),
    "join(list, string?)": _join,
    "format(string, list)": _format,
    "strings.quote(string)": lambda text: f'"{text.translate(_QUOTED)}"',
}


def _flatten(items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise CelError("the depth is negative")
    parts = (_flatten(item, depth - 1) if depth and isinstance(item, list) else [item] for item in items)
    return [item for part in parts for item in part]


def _range(size: int) -> list[int]:
    if size > 1_000_000:
        raise CannotEvaluate("it passed its cost limit of 1,000,000 items in a range")
    return list(range(size))


def _sort_by(items: list[Any], keys: list[Any]) -> list[Any]:
    return [items[index] for index in sorted(range(len(keys)), key=lambda index: ORDER(keys[index]))]


def _has_all(items: list[Any], others: list[Any]) -> bool:
    return all(contains(items, each) for each in others)


def _value_of(optional: tuple[Any, ...]) -> Any:
    if not optional:
        raise CelError("optional.none() dereference")
    return optional[0]


_ZEROS = (Duration(0), parse_timestamp("0001-01-01T00:00:00Z"))
_COLLECTIONS: Table = {
    "slice(list, int, int)": _slice,
    "reverse(list|string)": lambda whole: whole[::-1],
    "flatten(list, int?)": _flatten,
    "distinct(list)": _distinct,
    "sort(list)": partial(sorted, key=ORDER),
    "@sortByAssociatedKeys(list, list)": _sort_by,
    "lists.range(int)": _range,
    "sets.contains(list, list)": _has_all,
    "sets.equivalent(list, list)": lambda one, other: _has_all(one, other) and _has_all(other, one),
    "sets.intersects(list, list)": lambda one, other: any(contains(one, each) for each in other),
    "first(list)": lambda items: tuple(items[:1]),
    "last(list)": lambda items: tuple(items[-1:]),
    "optional.none()": tuple,
    "optional.of(dyn)": lambda value: (value,),
    "optional.ofNonZeroValue(dyn)": lambda value: (value,) if value and value not in _ZEROS else (),
    "hasValue(optional_type)": bool,
    "value(optional_type)": _value_of,
}


def _rounded(number: float, rounding: str) -> float:
    return float(Decimal(number).to_integral_value(rounding))


def _like(model: int, bits: int) -> int:
    """The low 64 bits, as a number of the model's type."""
    return Uint(bits % 2**64) if type(model) is Uint else (bits + 2**63) % 2**64 - 2**63


_MATH: Table = {
    # Kubernetes has none of these.
    "math.@min(dyn, dyn?)": lambda *given: min(_flatten(list(given)), key=ORDER),
    "math.@max(dyn, dyn?)": lambda *given: max(_flatten(list(given)), key=ORDER),
    "math.ceil(double)": partial(_rounded, rounding=ROUND_CEILING),
    "math.floor(double)": partial(_rounded, rounding=ROUND_FLOOR),
    "math.round(double)": partial(_rounded, rounding=ROUND_HALF_UP),
    "math.trunc(double)": partial(_rounded, rounding=ROUND_DOWN),
    "math.isInf(double)": math.isinf,
    "math.isNaN(double)": math.isnan,
    "math.isFinite(double)": math.isfinite,
    "math.abs(int)": lambda number: _int(abs(number)),
    "math.abs(uint|double)": lambda number: type(number)(abs(number)),
    "math.sign(int|uint|double)": lambda number: type(number)(compare(number, 0)),
    "math.sqrt(int|uint|double)": lambda number: math.sqrt(number) if number >= 0 else math.nan,
    "math.bitAnd(int|uint, int|uint)": lambda a, b: _like(a, a & b),
    "math.bitOr(int|uint, int|uint)": lambda a, b: _like(a, a | b),
    "math.bitXor(int|uint, int|uint)": lambda a, b: _like(a, a ^ b),
    "math.bitNot(int|uint)": lambda number: _like(number, ~number),
    "math.bitShiftLeft(int|uint, int)": lambda number, bits: _like(number, number << min(bits, 64)),
    "math.bitShiftRight(int|uint, int)": lambda number, bits: _like(number, number % 2**64 >> bits),
}

FUNCTIONS = _operators() | _CONVERSIONS | _times() | _STRINGS | _COLLECTIONS | _MATH
