"""A `move` whose new value comes from CEL."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from crdbridge_converters.rules.base import (
    UNSURE,
    Action,
    Outcome,
    Way,
)
from crdbridge_converters.rules.expression import Expression, as_cel
from crdbridge_converters.rules.fields import ABSENT, put, take
from crdbridge_converters.rules.plain_move import Mapper, Move
from crdbridge_converters.rules.scope import (
    for_each_with_variables,
    split_scope,
)
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import TYPES, Schema, types_of
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.values import Object

_REMEMBERED_VALUES = 256
_LONGEST_REMEMBERED = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class ComputedMove(Move):
    expression_up: Expression | None
    expression_down: Expression | None

    @property
    def provable(self) -> bool:
        """If the way back depends on the value alone, trying it on the result shows what it will give."""
        given = filter(None, (self.expression_up, self.expression_down))
        reads_only_self = all(each.reads.keys() <= {"self"} for each in given)
        return super().provable and reads_only_self and not (self.map_up or self.map_down)

    def expressions(self, way: Way) -> list[Expression]:
        own = self._expression(way)
        return [*super().expressions(way), own] if own else super().expressions(way)

    def check(self, way: Way, outputs: Mapping[Path, Schema]) -> None:
        super().check(way, outputs)
        if expression := self._expression(way):
            old, new = self.ends(way.up)
            expression.check(way.reads.get(old), outputs.get(new))

    def action(self, way: Way, outputs: Mapping[Path, Schema]) -> Action | None:
        if self.provable and self.is_unconditional:
            return self._proving_action(way, outputs)
        expression = self._expression(way)
        if expression is None:
            return super().action(way, outputs)
        scope, (old, new) = split_scope(*self.ends(way.up))
        target = outputs.get(self.ends(way.up)[1])
        wanted = types_of(target.raw) if target else TYPES

        def relocate(node: Object, variables: Object) -> Outcome:
            if "self" not in variables:
                return UNSURE
            result = None if variables["self"] is None else expression.evaluate(variables, wanted)
            if result is not ABSENT:
                take(node, old)
                put(node, new, result, keep=self.keep_occupied)
            return UNSURE

        return for_each_with_variables(self, way, scope, old, relocate)

    def _proving_action(self, way: Way, outputs: Mapping[Path, Schema]) -> Action | None:
        at_low, at_high = (way.reads, outputs) if way.up else (outputs, way.reads)
        low, high = at_low.get(self.low), at_high.get(self.high)
        map_up = _computing(self.expression_up, low, high)
        map_down = _computing(self.expression_down, high, low)
        return Move.action(replace(self, map_up=map_up, map_down=map_down), way, outputs)

    def reshape(self, shape: Shape, way: Way) -> None:
        if self._expression(way) is None:
            super().reshape(shape, way)
        else:
            old, new = self.ends(way.up)
            shape.take(old)
            shape.put(new, Shape())

    def _expression(self, way: Way) -> Expression | None:
        if way.up:
            return self.expression_up
        return None if self.one_way else self.expression_down


def _computing(expression: Expression | None, source: Schema | None, target: Schema | None) -> Mapper:
    """For an expression that reads only `self`. The result may be ABSENT."""
    if expression is None:
        return lambda value: value
    wanted = types_of(target.raw) if target else TYPES

    def compute(value: Any) -> Any:
        return expression.evaluate({"self": as_cel(value, source)}, wanted)

    if not wanted.isdisjoint(("object", "array")):
        return compute

    # Most fields have few different values, and CEL gives the same result each time.
    @lru_cache(_REMEMBERED_VALUES, typed=True)
    def remembered(scalar: Any) -> Any:
        return expression.evaluate_on({"self": as_cel(scalar, source)}, wanted)

    def look_up(value: Any) -> Any:
        is_small = len(value) <= _LONGEST_REMEMBERED if type(value) is str else type(value) in (int, bool)
        return remembered(value) if is_small else compute(value)

    return look_up
