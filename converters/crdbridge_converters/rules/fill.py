"""`fill`: a value that one version needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import (
    UNSURE,
    Action,
    Outcome,
    Rule,
    Way,
    caller,
)
from crdbridge_converters.rules.declaration import Declaration, parse_field
from crdbridge_converters.rules.fields import holder
from crdbridge_converters.rules.scope import for_each, split_scope
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.values import NotJson, Object, checked_clone, clone, same


@dataclass(frozen=True, eq=False, kw_only=True)
class Fill(Declaration):
    value: Any

    def action(self, way: Way, outputs: Mapping[Path, Schema]) -> Action:
        scope, (fields,) = split_scope(self.path)
        name = fields[-1]

        def add(node: Object) -> Outcome:
            parent = holder(node, fields)
            if parent is not None and parent.get(name) is None:
                parent[name] = clone(self.value)
            return UNSURE

        def remove(node: Object) -> Outcome:
            parent = holder(node, fields)
            if parent and same(parent.get(name), self.value):
                parent.pop(name, None)
            return UNSURE

        return for_each(scope, fields, remove if way.source == self.version else add, self.origin)

    def reshape(self, shape: Shape, way: Way) -> None:
        if way.source == self.version:
            shape.find(self.path)
        else:
            shape.put(self.path, Shape())


def fill(path: str, version: str, value: Any) -> Rule:
    """Give an absent field the value that `version` needs, and take that value out on the way back."""
    try:
        return Fill(path=parse_field(path), version=version, value=checked_clone(value))
    except NotJson as error:
        raise RegistryError(f"cannot fill in {error}", caller()) from None
