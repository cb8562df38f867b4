"""`scale`: a number gets another unit."""

from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.exact_numbers import as_integer, as_number, exact, parse_number
from crdbridge_converters.rules.base import Rule, Way, When, caller, conditions
from crdbridge_converters.rules.plain_move import Mapper, parse_ends
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.rules.typed_move import EITHER, NUMERIC, UNTYPED, TypedMove, Types
from crdbridge_converters.schema.node import Schema


@dataclass(frozen=True, eq=False, kw_only=True)
class Scale(TypedMove):
    factor: Fraction

    def objection(self, types: Types) -> str | None:
        if set(types) <= {*NUMERIC, EITHER, UNTYPED}:
            return None
        hint = "; cast converts a string to one" if "string" in types else ""
        return f"scale needs a number at each end{hint}"

    def converter(self, types: Types, up: bool) -> Mapper:
        target, factor = (types.high, self.factor) if up else (types.low, 1 / self.factor)
        return partial(_to_integer if target in ("integer", EITHER) else _to_number, factor=factor)

    def shape_written(self, read: Shape, way: Way) -> Shape:
        return Shape(Schema({"type": "number"}))


def _to_number(value: Any, factor: Fraction) -> int | float:
    return as_number(exact(value) * factor)


def _to_integer(value: Any, factor: Fraction) -> int:
    product = exact(value) * factor
    nearest = as_integer(round(product))
    # No float is a third, so 20 seconds are 0.3333333333333333 minutes, and those must not be cut to 19.
    if type(value) is float and as_number(nearest / factor) == value:
        return nearest
    return as_integer(product)


def _parse_factor(factor: object) -> Fraction:
    with suppress(ValueError, ZeroDivisionError):
        above, slash, below = str(factor).partition("/")
        if parsed := parse_number(above.strip()) / (parse_number(below.strip()) if slash else 1):
            return parsed
    raise RegistryError(
        f'factor is a number other than 0, or a ratio such as "1/60", not {factor!r}', caller()
    )


def scale(from_: str, to: str, factor: int | float | str, *, when: When = None) -> Rule:
    """Multiply a number by `factor` going up, and divide it going down.

    `factor` is a number other than 0, or a ratio such as "1/60". The arithmetic is exact, on numbers as they
    are written: 0.07 times 100 is 7. Towards an integer or an int-or-string, a fraction is cut off. Towards a
    number, the result is the nearest that 64 bits hold. Carry keeps what either loses.

    An end that is a string, a boolean, a list or an object is refused at start. `from_` may equal `to`. A
    value that is no number, such as `50%` in an int-or-string, and a result that does not fit in 64 bits fail
    the conversion. A null stays null.
    """
    low, high = parse_ends(from_, to, maps=True)
    return Scale(low=low, high=high, factor=_parse_factor(factor), when=conditions(when))
