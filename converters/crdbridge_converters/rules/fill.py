"""`fill`: a value that one version needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import UNSURE, Action, Outcome, Rule, Way, When, caller, conditions
from crdbridge_converters.rules.declaration import Declaration, parse_field
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.rules.fields import ABSENT, holder, value_at
from crdbridge_converters.rules.scope import for_each, for_each_with_variables, split_scope
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.values import NotJson, Object, checked_clone, clone, same


@dataclass(frozen=True, eq=False, kw_only=True)
class Fill(Declaration):
    value: Any
    expression: Expression | None
    one_way: bool

    def filled_fields(self) -> dict[Path, Callable[[Any], bool]]:
        return {self.path: lambda value: self.expression is not None or same(self.value, value)}

    def variables(self, way: Way) -> dict[str, Path]:
        return super().variables(way) | {"self": self.path[:-1]}

    def expressions(self, way: Way) -> list[Expression]:
        return [*super().expressions(way), self.expression] if self.expression else super().expressions(way)

    def check(self, way: Way) -> None:
        super().check(way._replace(reads={}))
        if self.expression and way.source != self.version:
            self.expression.check(None, way.writes.get(self.path))

    def action(self, way: Way) -> Action | None:
        is_leaving = way.source == self.version
        if is_leaving and self.one_way:
            return None
        scope, (fields,) = split_scope(self.path)
        name = fields[-1]

        def computed(variables: Object) -> Any:
            return self.expression.evaluate(variables) if self.expression else clone(self.value)

        def add(node: Object, variables: Object) -> Outcome:
            parent = holder(node, fields)
            if (
                parent is not None
                and parent.get(name) is None
                and (value := computed(variables)) is not ABSENT
            ):
                parent[name] = value
            return UNSURE

        def remove(node: Object, variables: Object) -> Outcome:
            parent = holder(node, fields)
            if parent and name in parent:
                # Computed as the way there would, which is without the field.
                value = parent.pop(name)
                if not same(value, computed(variables)):
                    parent[name] = value
            return UNSURE

        change = remove if is_leaving else add
        if self.expression is None and self.is_unconditional:
            return for_each(self, way, scope, fields, lambda node: change(node, {}))
        return for_each_with_variables(
            self, way, scope, fields, change, subject=lambda node: value_at(node, fields[:-1])
        )

    def reshape(self, shape: Shape, way: Way) -> None:
        if way.source == self.version:
            shape.find(self.path)
        else:
            shape.put(self.path, Shape())


def fill(
    path: str,
    version: str,
    value: Any = ABSENT,
    *,
    expr: str | None = None,
    one_way: bool = False,
    when: When = None,
) -> Rule:
    """Give an absent field the value that `version` needs, and take that value out on the way back.

    `expr` computes the value in CEL, where `self` is the object that holds the field. `one_way` leaves the
    field on the way back.
    """
    if (value is ABSENT) == (expr is None):
        raise RegistryError("fill takes either a value or an expr", caller())
    try:
        constant = None if value is ABSENT else checked_clone(value)
    except NotJson as error:
        raise RegistryError(f"cannot fill in {error}", caller()) from None
    expression = None if expr is None else Expression(expr, caller())
    return Fill(
        path=parse_field(path),
        version=version,
        value=constant,
        expression=expression,
        one_way=one_way,
        when=conditions(when),
    )
