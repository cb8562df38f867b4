"""`only`, `fill`, `key` and `inherit`: rules that state a fact about fields, and move none."""

from collections.abc import Callable, Sequence
from typing import Any

from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.metadata import problem_with
from crdbridge_converters.rules.arguments import When, conditions, parse_field, refusal
from crdbridge_converters.rules.base import Action, Identity, Input, Rule, Way, caller
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.rules.fields import ABSENT, SCALARS, Fields, holder, value_at
from crdbridge_converters.rules.scope import for_each, for_each_with_variables, split_scope
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.rules.under import for_each_path
from crdbridge_converters.schema.paths import Every, Path, covered, render
from crdbridge_converters.values import NotJson, Object, checked_clone, clone, same


class Declaration(Rule):
    """States a fact about a field of `version`. It writes no other field's value there."""

    path: Path

    def inputs(self, way: Way) -> list[Input]:
        return [Input(self.path)] if way.source == self.version else []


class Key(Declaration):
    fields: tuple[str, ...]
    by_position: bool

    changes_values = False
    fits_both_versions = False
    """A list may be in one version only."""

    def reshape(self, shape: Shape, way: Way) -> None:
        if self.by_position:
            shape.find((*self.path, Every.ITEM))
        for field in self.fields:
            shape.find((*self.path, Every.ITEM, field))

    def identity(self, path: Path, up: bool) -> Identity | None:
        is_its_list = covered(self.path, path) == len(path)
        return Identity(self.fields, self.by_position, is_stated=True) if is_its_list else None


def key(path: str, *fields: str, by_position: bool = False) -> Rule:
    """Say what identifies the items of a list whose schema does not: some fields, or their position.

    Carry finds an item again by its key. With none, it goes by the fields that an edited item still has, and
    by its neighbours. An item that shares nothing is new, and an edit that leaves unclear which item is which
    is refused. With `by_position`, the position settles such an edit instead.
    """
    parsed = parse_field(path)
    if type(by_position) is not bool:
        raise refusal(f"by_position is true or false, not {by_position!r}")
    if by_position and fields:
        raise refusal("key takes either the names of fields, or by_position")
    if not (fields or by_position) or not all(isinstance(field, str) for field in fields):
        raise refusal("key needs the name of at least one field, or by_position")
    return Key(path=parsed, fields=fields, by_position=by_position)


class Inherit(Rule):
    """It has no place among the step's actions: `carry.inheritance` works before and after all of them."""

    version: str
    inherited_annotation: str
    inherited_paths: tuple[Path, ...]
    """As `version` has them. If empty, those of the step's `only` rules."""

    changes_values = False


def inherit(annotation: str, version: str, *paths: str, when: When = None) -> Rule:
    """Take over from a webhook that kept `version`'s fields as a JSON object in `annotation`.

    Towards `version`, fill `paths` from it where they are absent, and remove it for good. By default the
    paths are those that the step's `only` rules give `version`. In `when`, `self` is a value that the
    annotation has, and `object` the converted object.
    """
    if not isinstance(annotation, str) or not isinstance(version, str):
        raise refusal("inherit takes an annotation's key and a version, both as strings")
    if problem := problem_with("annotations", annotation, ""):
        raise refusal(f"inherit needs an annotation's key: {problem}")
    if annotation.startswith(PREFIX):
        raise refusal(f"annotations under {PREFIX} are carry's own, and need no inherit")
    parsed = tuple(map(parse_field, paths))
    for path in parsed:
        if path[0] == "metadata":
            raise refusal(f"{render(path)}: every version has metadata, so none is inherited")
    return Inherit(
        inherited_annotation=annotation, version=version, inherited_paths=parsed, when=conditions(when)
    )


class Only(Declaration):
    carry: bool

    changes_values = False

    def exclusive_fields(self) -> list[Path]:
        return [self.path]

    def action(self, way: Way) -> Action:
        scope, (fields,) = split_scope(self.path)
        name = fields[-1]

        def remove(node: Object) -> bool:
            parent = holder(node, fields)
            return parent is None or parent.pop(name, ABSENT) is ABSENT

        def expect_absent(node: Object) -> bool:
            parent = holder(node, fields)
            return parent is None or name not in parent

        return for_each(self, way, scope, fields, remove if way.source == self.version else expect_absent)

    def reshape(self, shape: Shape, way: Way) -> None:
        if way.source == self.version:
            shape.take(self.path)
        else:
            shape.put(self.path, Shape())


def simple_removal(fields: Fields) -> Action:
    """The action for a field outside any list, whose value SimpleCarry keeps if it is a scalar."""
    name = fields[-1]

    def remove(obj: Object) -> bool:
        parent = holder(obj, fields)
        return parent is None or name not in parent or type(parent.pop(name)) in SCALARS

    return remove


def only(path: str | Sequence[str], version: str, carry: bool = True, *, when: When = None) -> Rule:
    """Say that only `version` has these fields. They are carried at the other, unless `carry` is false."""
    return for_each_path(
        "only",
        path,
        lambda each: Only(path=parse_field(each), version=version, carry=carry, when=conditions(when)),
    )


class Fill(Declaration):
    value: Any
    expression: Expression | None
    one_way: bool

    def filled_fields(self) -> dict[Path, Callable[[Any], bool]]:
        return {self.path: lambda value: self.expression is not None or same(self.value, value)}

    def variables(self, way: Way) -> dict[str, Path]:
        return super().variables(way) | {"self": self.path[:-1]}

    def own_expression(self, way: Way) -> Expression | None:
        return self.expression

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

        def change(node: Object, variables: Object) -> bool:
            parent = holder(node, fields)
            if parent is None:
                return False
            if is_leaving and name in parent:
                # Computed as the way there would, which is without the field.
                value = parent.pop(name)
                if not same(value, computed(variables)):
                    parent[name] = value
            elif not is_leaving and parent.get(name) is None and (value := computed(variables)) is not ABSENT:
                parent[name] = value
            return False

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
        raise refusal("fill takes either a value or an expr")
    try:
        constant = None if value is ABSENT else checked_clone(value)
    except NotJson as error:
        raise refusal(f"cannot fill in {error}") from None
    expression = None if expr is None else Expression(expr, caller())
    return Fill(
        path=parse_field(path),
        version=version,
        value=constant,
        expression=expression,
        one_way=one_way,
        when=conditions(when),
    )
