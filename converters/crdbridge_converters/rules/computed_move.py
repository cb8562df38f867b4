"""A `move` whose new value comes from CEL."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from crdbridge_converters.rules.base import UNSURE, Action, Outcome, Way
from crdbridge_converters.rules.expression import Expression, as_cel
from crdbridge_converters.rules.fields import ABSENT, put, take
from crdbridge_converters.rules.plain_move import Mapper, Move
from crdbridge_converters.rules.scope import for_each_with_variables, split_scope
from crdbridge_converters.schema.node import Schema, types_of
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

    def check(self, way: Way) -> None:
        super().check(way)
        if expression := self._expression(way):
            expression.check(*self.schemas(way))

    def action(self, way: Way) -> Action | None:
        expression = self._expression(way)
        if expression is None or (self.provable and self.is_unconditional):
            return super().action(way)
        scope, (old, new) = split_scope(*self.ends(way.up))
        wanted = types_of(self.schemas(way)[1].raw)

        def relocate(node: Object, variables: Object) -> Outcome:
            if "self" not in variables:
                return UNSURE
            result = None if variables["self"] is None else expression.evaluate(variables, wanted)
            if result is not ABSENT:
                take(node, old)
                put(node, new, result, keep=self.keep_occupied)
            return UNSURE

        return for_each_with_variables(self, way, scope, old, relocate)

    def mapper(self, way: Way) -> Mapper | None:
        expression = self._expression(way)
        return _computing(expression, *self.schemas(way)) if expression else super().mapper(way)

    def _expression(self, way: Way) -> Expression | None:
        if way.up:
            return self.expression_up
        return None if self.one_way else self.expression_down


def _computing(expression: Expression, source: Schema, target: Schema) -> Mapper:
    """For an expression that reads only `self`. The result may be ABSENT."""
    wanted = types_of(target.raw)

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
