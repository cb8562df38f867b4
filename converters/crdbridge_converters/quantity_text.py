"""Kubernetes' quantities, such as `512Mi` and `250m`, as fractions."""

import re
from fractions import Fraction

from crdbridge_converters.values import DECIMAL, EXPONENT, UnfitValue

_DECIMAL_SUFFIXES = {
    suffix: Fraction(1000) ** power
    for power, suffix in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), start=-3)
}
_BINARY_SUFFIXES = {
    suffix: Fraction(1024) ** power
    for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), start=1)
}
SUFFIXES = _DECIMAL_SUFFIXES | _BINARY_SUFFIXES
_QUANTITY = re.compile(rf"({DECIMAL}{EXPONENT})|({DECIMAL})({'|'.join(SUFFIXES)})")


def parse_quantity(text: str) -> Fraction:
    """Raises ValueError."""
    found = _QUANTITY.fullmatch(text)
    if found is None:
        raise UnfitValue("is not a quantity such as 512Mi, 250m or 2")
    with_exponent, number, suffix = found.groups()
    return Fraction(with_exponent) if with_exponent else Fraction(number) * SUFFIXES[suffix]


def format_quantity(count: int, unit: str) -> str:
    """The spelling of Go's Quantity.String: the largest suffix of the unit's kind that leaves no fraction."""
    if count == 0:
        return "0"
    amount = count * SUFFIXES[unit]
    kind = _BINARY_SUFFIXES if unit in _BINARY_SUFFIXES else _DECIMAL_SUFFIXES
    suffix = next(suffix for suffix in reversed(kind) if amount % kind[suffix] == 0)
    return f"{amount // kind[suffix]}{suffix}"
