"""`only`: a field that one version has."""

from collections.abc import Sequence
from dataclasses import dataclass

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import (
    REVERSIBLE,
    UNSURE,
    Action,
    Outcome,
    Rule,
    Way,
    When,
    caller,
    conditions,
)
from crdbridge_converters.rules.declaration import Declaration, parse_field
from crdbridge_converters.rules.fields import ABSENT, SCALARS, Fields, holder
from crdbridge_converters.rules.scope import for_each, split_scope
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.rules.under import Together
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.values import Object


@dataclass(frozen=True, eq=False, kw_only=True)
class Only(Declaration):
    carry: bool

    @property
    def provable(self) -> bool:
        return True

    def exclusive_fields(self) -> list[Path]:
        return [self.path]

    def uncarried_fields(self) -> list[Path]:
        return [] if self.carry else [self.path]

    def changes_values(self) -> bool:
        return False

    def action(self, way: Way) -> Action:
        scope, (fields,) = split_scope(self.path)
        name = fields[-1]

        def remove(node: Object) -> Outcome:
            parent = holder(node, fields)
            return REVERSIBLE if parent is None or parent.pop(name, ABSENT) is ABSENT else UNSURE

        def expect_absent(node: Object) -> Outcome:
            parent = holder(node, fields)
            return REVERSIBLE if parent is None or name not in parent else UNSURE

        return for_each(self, way, scope, fields, remove if way.source == self.version else expect_absent)

    def reshape(self, shape: Shape, way: Way) -> None:
        if way.source == self.version:
            shape.take(self.path)
        else:
            shape.put(self.path, Shape())


def simple_removal(fields: Fields) -> Action:
    """The action for a field outside any list, whose value SimpleCarry keeps if it is a scalar."""
    name = fields[-1]

    def remove(obj: Object) -> Outcome:
        parent = holder(obj, fields)
        if parent is None or name not in parent:
            return REVERSIBLE
        return REVERSIBLE if type(parent.pop(name)) in SCALARS else UNSURE

    return remove


def only(path: str | Sequence[str], version: str, carry: bool = True, *, when: When = None) -> Rule:
    """Say that only `version` has these fields. They are carried at the other, unless `carry` is false."""
    if not isinstance(path, str):
        if not isinstance(path, list | tuple) or not path:
            raise RegistryError("only needs a path, or a list of one or more", caller())
        return Together(rules=tuple(only(each, version, carry, when=when) for each in path))
    return Only(path=parse_field(path), version=version, carry=carry, when=conditions(when))
