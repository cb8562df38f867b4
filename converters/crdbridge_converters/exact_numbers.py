"""JSON numbers as fractions, so that arithmetic on them is exact. What is refused raises UnfitValue."""

import re
from fractions import Fraction
from typing import Any

from crdbridge_converters.values import UnfitValue

INT32 = range(-(2**31), 2**31)
INT64 = range(-(2**63), 2**63)
# The lengths are bounded, since 1e999999999 would take minutes to work out.
DECIMAL = r"[+-]?(?:[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})"
EXPONENT = r"[eE][+-]?[0-9]{1,3}"
_NUMBER = re.compile(rf"{DECIMAL}(?:{EXPONENT})?")


def exact(number: Any) -> Fraction:
    """A float counts as the decimal that it is written as, so 0.1 is one tenth."""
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
