"""Kubernetes' quantities, such as `512Mi` and `250m`, as fractions."""

import decimal
import math
import re
from fractions import Fraction

from crdbridge_converters.values import INT64, UnfitValue

_DECIMAL_SUFFIXES = {
    suffix: Fraction(1000) ** power
    for power, suffix in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), start=-3)
}
_BINARY_SUFFIXES = {
    suffix: Fraction(1024) ** power
    for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), start=1)
}
SUFFIXES = _DECIMAL_SUFFIXES | _BINARY_SUFFIXES
_QUANTITY = re.compile(
    rf"([+-]?)([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE]([+-]?)0*([0-9]{{1,18}})|({'|'.join(SUFFIXES)}))"
)
_MOST_DIGITS = 1000
"""Of a number, and of its size either side of the point, since 1e999999999 would take minutes to work out."""
_DIGITS = decimal.Context(_MOST_DIGITS, decimal.ROUND_UP, decimal.MIN_EMIN, decimal.MAX_EMAX)


def parse_quantity(text: str) -> Fraction:
    """As Go reads it: rounded up to a whole `n`, and capped at int64 if binary. Raises ValueError."""
    found = _QUANTITY.fullmatch(text)
    if found is None:
        raise UnfitValue("is not a quantity such as 512Mi, 250m or 2")
    sign, digits, exponent_sign, exponent, suffix = found.groups("")
    number = _DIGITS.create_decimal(digits)
    size = min(max(number.adjusted() + int(f"{exponent_sign}0{exponent}"), -_MOST_DIGITS), _MOST_DIGITS)
    amount = Fraction(number.scaleb(size - number.adjusted(), _DIGITS)) * SUFFIXES[suffix]
    amount = math.ceil(amount / SUFFIXES["n"]) * SUFFIXES["n"]
    if suffix in _BINARY_SUFFIXES:
        amount = min(amount, Fraction(INT64[-1]))
    return -amount if sign == "-" else amount


def format_quantity(count: int, unit: str) -> str:
    """The spelling of Go's Quantity.String: the largest suffix of the unit's kind that leaves no fraction."""
    if count == 0:
        return "0"
    amount = count * SUFFIXES[unit]
    kind = _BINARY_SUFFIXES if unit in _BINARY_SUFFIXES else _DECIMAL_SUFFIXES
    suffix = next(suffix for suffix in reversed(kind) if amount % kind[suffix] == 0)
    return f"{amount // kind[suffix]}{suffix}"
