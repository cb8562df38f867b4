"""JSON values as Kubernetes sees them."""

import gc
import math
import re
from fractions import Fraction
from typing import Any

import msgspec

Object = dict[str, Any]
Place = tuple[str | int, ...]

MAX_DEPTH = 250
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

encode = msgspec.json.Encoder().encode
encode_sorted = msgspec.json.Encoder(order="sorted").encode
decode = msgspec.json.Decoder().decode
INT32 = range(-(2**31), 2**31)
INT64 = range(-(2**63), 2**63)
# The lengths are bounded, since 1e999999999 would take minutes to work out.
DECIMAL = r"[+-]?(?:[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})"
EXPONENT = r"[eE][+-]?[0-9]{1,3}"
_NUMBER = re.compile(rf"{DECIMAL}(?:{EXPONENT})?")
_WHOLE_FLOAT = re.compile(rb"(?:\.0|e\+?[0-9]+)(?:[,\]}]|$)")
"""How each ends in encoded JSON. It may match inside a string too."""


def clone(value: Any) -> Any:
    return decode(encode(value))


def same(left: Any, right: Any) -> bool:
    """Numbers compare by value, and `true` is not `1`."""
    if left != right:
        return False
    if isinstance(left, dict | list):
        return encode_sorted(left) == encode_sorted(right) or canonical(left) == canonical(right)
    return isinstance(left, bool) == isinstance(right, bool)


def canonical(value: Any, *, nulls: bool = True) -> bytes:
    """Bytes that are equal for values that are the same."""
    if nulls and not _WHOLE_FLOAT.search(data := encode_sorted(value)):
        return data
    return encode_sorted(_normal(value, nulls))


def _normal(value: Any, nulls: bool) -> Any:
    if isinstance(value, dict):
        return {key: _normal(item, nulls) for key, item in value.items() if nulls or item is not None}
    if isinstance(value, list):
        return [_normal(item, nulls) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def too_deep(value: Any) -> bool:
    """For decoded JSON only. get_referents lists a whole level's children in one C call."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = gc.get_referents(*level)
        if not level:
            return False
    return True


def checked_clone(value: Any) -> Any:
    """Copy a value that Python code made. Raises NotJson, where the encoder would quietly write `null`."""
    try:
        copy = decode(data := encode(value))
        if copy == value and (data.count(b"{") + data.count(b"[") < MAX_DEPTH or not too_deep(copy)):
            return copy
    except (TypeError, ValueError, RecursionError, OverflowError, msgspec.MsgspecError):
        pass
    return _plain(value, ())


class UnfitValue(ValueError):
    """Its text reads on from the value, as "is not a number" does, and holds no part of it."""


class NotJson(ValueError):
    """Its text says what was found, and holds no value."""

    def __init__(self, what: str, place: Place) -> None:
        super().__init__(what)
        self.place = place


def _plain(value: Any, place: Place) -> Any:
    if len(place) > MAX_DEPTH:
        raise NotJson(f"a value {TOO_DEEP}", place[:3])
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise NotJson(f"a key of type {type(key).__name__}, which is not a string", place)
        return {_plain(key, place): _plain(item, (*place, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, (*place, index)) for index, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        raise NotJson(f"{'NaN' if math.isnan(value) else 'infinity'}, which JSON cannot hold", place)
    try:
        if value is None or isinstance(value, str | int | float):
            return clone(value)
    except (TypeError, ValueError, msgspec.MsgspecError):
        pass
    raise NotJson(f"a value of type {type(value).__name__} that JSON cannot hold", place)


def show(value: Any, limit: int = 80) -> str:
    """A value for a message: quoted, on one line, and short, since objects can hold secrets."""
    text = encode(value).decode()
    return text if len(text) <= limit else text[: limit - 3] + "..."


def dig(value: Any, *place: str | int) -> Any:
    """The value at a place, or None where anything on the way is absent."""
    for step in place:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def name_of(obj: Object) -> str:
    """`namespace/name`, or less for a partial object."""
    parts = (dig(obj, "metadata", "namespace"), dig(obj, "metadata", "name") or "(unnamed)")
    return "/".join(str(part)[:253] for part in parts if part)


def exact(number: Any) -> Fraction:
    """For exact arithmetic. A float counts as the decimal that it is written as, so 0.1 is one tenth."""
    if type(number) not in (int, float):
        raise UnfitValue("is not a number")
    return Fraction(number) if type(number) is int else Fraction(repr(number))


def parse_number(text: str) -> Fraction:
    if not _NUMBER.fullmatch(text):
        raise UnfitValue("is not a number")
    return Fraction(text)


def whole(number: Any) -> int:
    """JSON does not tell 2.0 from 2."""
    if type(number) is int:
        return number
    if type(number) is not float or not number.is_integer():
        raise UnfitValue("is not a whole number")
    return int(exact(number))


def as_integer(number: Fraction | int) -> int:
    """Cuts off any fraction."""
    result = int(number)
    if result not in INT64:
        raise UnfitValue("gives an integer that does not fit in 64 bits")
    return result


def as_number(number: Fraction) -> int | float:
    """As the apiserver holds it: an int64 if it is one, or else the nearest float."""
    if number.denominator == 1 and number.numerator in INT64:
        return number.numerator
    try:
        return float(number)
    except OverflowError:
        raise UnfitValue("gives a number that does not fit in 64 bits") from None
