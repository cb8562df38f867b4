"""`quantity`: a Kubernetes quantity at one end, and a whole number at the other."""

import math
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.exact_numbers import as_integer, whole
from crdbridge_converters.quantity_text import SUFFIXES, format_quantity, parse_quantity
from crdbridge_converters.rules.base import Rule, When, caller, conditions
from crdbridge_converters.rules.plain_move import parse_ends
from crdbridge_converters.rules.typed_move import TextAndCount


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantity(TextAndCount):
    def to_count(self, text: Any) -> int:
        count = parse_quantity(str(text)) / SUFFIXES[self.unit]
        return as_integer(math.ceil(count) if count > 0 else math.floor(count))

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
    fraction and any other spelling. Text that is no quantity, a number that is not whole, and a number that
    does not fit in 64 bits fail the conversion. A null stays null.
    """
    if not isinstance(unit, str) or unit not in SUFFIXES:
        known = ", ".join(suffix for suffix in SUFFIXES if suffix)
        raise RegistryError(f"unit is empty or one of {known}, not {unit!r}", caller())
    low, high = parse_ends(from_, to, maps=True)
    return Quantity(low=low, high=high, unit=unit, when=conditions(when))
