"""`omit_zero` and `cap`: a field keeps its path, and one version holds fewer of its values."""

from collections.abc import Sequence
from typing import Any

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.arguments import When, conditions, parse_field, parse_path, refusal
from crdbridge_converters.rules.base import Input, Rule, Way
from crdbridge_converters.rules.fields import ABSENT, Fields, holder
from crdbridge_converters.rules.move import Mapper, Move
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.rules.under import for_each_path
from crdbridge_converters.schema.node import Schema, types_of
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import INT32, Object


class Narrowing(Move):
    """`low` and `high` are one path. It acts towards `version`, and carry keeps what that loses."""

    def shape_written(self, read: Shape, way: Way) -> Shape:
        return read


class OmitZero(Narrowing):
    def mapper(self, way: Way) -> Mapper | None:
        return (lambda value: value or ABSENT) if way.target == self.version else None

    def without_result(self, node: Object, old: Fields, new: Fields) -> None:
        del (holder(node, old) or {})[old[-1]]


def omit_zero(path: str | Sequence[str], version: str, *, when: When = None) -> Rule:
    """Towards `version`, remove a field that holds 0, false, or an empty string, list or object."""

    def one(text: str) -> Rule:
        return OmitZero(low=parse_field(text), high=parse_field(text), version=version, when=conditions(when))

    return for_each_path("omit_zero", path, one)


class Cap(Narrowing):
    minimum: float | None
    maximum: float | None

    def _most(self, way: Way) -> Any:
        return bounds_of(self.schemas(way)[1])[1] if self.maximum is None else self.maximum

    def check(self, way: Way) -> None:
        super().check(way)
        if way.target != self.version:
            return
        if "integer" not in types_of(self.schemas(way)[1].raw):
            raise RegistryError(
                f"cap needs a number, and {render(self.low)} is none in {way.target}", self.origin
            )
        if self._most(way) is None and self.minimum is None:
            raise RegistryError(f"{way.target} has no maximum for {render(self.low)}: give one", self.origin)

    def mapper(self, way: Way) -> Mapper | None:
        least, most = self.minimum, self._most(way)

        def capped(value: Any) -> Any:
            if type(value) not in (int, float):
                return value
            if most is not None and value > most:
                return most
            return least if least is not None and value < least else value

        return capped if way.target == self.version else None

    def inputs(self, way: Way) -> list[Input]:
        bounds = [each for each in (self.minimum, self.maximum) if each is not None]
        return [Input(self.low, tuple(bound + step for bound in bounds for step in (-1, 0, 1)))]


def bounds_of(schema: Schema) -> tuple[Any, Any]:
    """The least and the most that a number's schema allows. None where it does not say."""
    raw, is_int32 = schema.raw, schema.raw.get("format") == "int32"

    def bound(keyword: str, of_int32: int, inwards: int) -> Any:
        if (given := raw.get(keyword)) is None:
            return of_int32 if is_int32 else None
        if not raw.get(f"exclusive{keyword.title()}"):
            return given
        return int(given) + inwards if schema.type == "integer" else None

    return bound("minimum", INT32[0], 1), bound("maximum", INT32[-1], -1)


def cap(
    path: str,
    version: str,
    maximum: int | float | None = None,
    minimum: int | float | None = None,
    *,
    when: When = None,
) -> Rule:
    """Towards `version`, lower a number to `maximum`, and raise it to `minimum` if that is given.

    By default `maximum` is the most that `version`'s schema allows, by its own `maximum` or `format: int32`.
    """
    if any(type(each) not in (int, float) for each in (minimum, maximum) if each is not None):
        raise refusal("cap's maximum and minimum are numbers")
    if minimum is not None and maximum is not None and minimum > maximum:
        raise refusal("cap's minimum is above its maximum")
    field = parse_path(path)
    return Cap(
        low=field, high=field, version=version, minimum=minimum, maximum=maximum, when=conditions(when)
    )
