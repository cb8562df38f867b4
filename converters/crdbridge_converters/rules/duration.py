"""`duration`: a Go duration becomes a whole number."""

from dataclasses import dataclass
from typing import Any

from crdbridge_converters.durations import UNITS, format_duration, parse_duration
from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import (
    Rule,
    When,
    caller,
    conditions,
)
from crdbridge_converters.rules.move import Check, Move, parse_ends
from crdbridge_converters.values import show


@dataclass(frozen=True, eq=False, kw_only=True)
class Duration(Move):
    def maps_back(self, up: bool) -> Check:
        if up:
            return super().maps_back(up)
        return lambda number, _text: type(number) is int


def duration(from_: str, to: str, unit: str = "s", *, when: When = None) -> Rule:
    """Turn a Go duration such as `1m30s` into a whole number of `unit`, cutting off any fraction."""
    if unit not in UNITS:
        raise RegistryError(f"unit is one of ns, us, ms, s, m and h, not {unit!r}", caller())
    size = UNITS[unit]

    def to_number(text: Any) -> int:
        try:
            nanoseconds = parse_duration(text if isinstance(text, str) else "")
        except ValueError as error:
            raise ConversionError(f"{show(text)} {error}") from None
        return nanoseconds // size if nanoseconds >= 0 else -(-nanoseconds // size)

    def to_text(number: Any) -> str:
        try:
            if type(number) not in (int, float) or number != int(number):
                raise ValueError("is not a whole number")
            return format_duration(int(number) * size)
        except ValueError as error:
            raise ConversionError(f"{show(number)} {error}") from None

    low, high = parse_ends(from_, to, maps=True)
    return Duration(low=low, high=high, map_up=to_number, map_down=to_text, when=conditions(when))
