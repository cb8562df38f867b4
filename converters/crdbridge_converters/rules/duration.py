"""`duration`: a Go duration at one end, and a whole number at the other."""

from dataclasses import dataclass
from typing import Any

from crdbridge_converters.durations import AS_GO_WRITES, SECOND, UNITS, format_duration, parse_duration
from crdbridge_converters.errors import RegistryError
from crdbridge_converters.exact_numbers import whole
from crdbridge_converters.rules.base import Rule, Way, When, caller, conditions
from crdbridge_converters.rules.plain_move import Check, Mapper, parse_ends
from crdbridge_converters.rules.typed_move import TextAndCount, Types


@dataclass(frozen=True, eq=False, kw_only=True)
class Duration(TextAndCount):
    def to_count(self, text: Any) -> int:
        nanoseconds, size = parse_duration(text if isinstance(text, str) else ""), UNITS[self.unit]
        return nanoseconds // size if nanoseconds >= 0 else -(-nanoseconds // size)

    def to_text(self, count: Any) -> str:
        return format_duration(whole(count) * UNITS[self.unit])

    def objection(self, types: Types) -> str | None:
        return None if set(types) == {"string"} else super().objection(types)

    def converter(self, types: Types, up: bool) -> Mapper:
        return _respelled if set(types) == {"string"} else super().converter(types, up)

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
    than 292 years fail the conversion. A null stays null.
    """
    if unit not in UNITS:
        raise RegistryError(f"unit is one of ns, us, ms, s, m and h, not {unit!r}", caller())
    low, high = parse_ends(from_, to, maps=True)
    return Duration(low=low, high=high, unit=unit, when=conditions(when))
