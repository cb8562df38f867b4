"""`key`: the fields that identify a list's items."""

from collections.abc import Mapping
from dataclasses import dataclass

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import (
    Rule,
    Way,
    caller,
)
from crdbridge_converters.rules.declaration import Declaration, parse_field
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path


@dataclass(frozen=True, eq=False, kw_only=True)
class Key(Declaration):
    fields: tuple[str, ...]

    @property
    def provable(self) -> bool:
        return True

    def action(self, way: Way, outputs: Mapping[Path, Schema]) -> None:
        return None

    def reshape(self, shape: Shape, way: Way) -> None:
        """A list may be in one version only, so the step asks that one direction finds it."""
        for field in self.fields:
            shape.find((*self.path, Every.ITEM, field))


def key(path: str, *fields: str) -> Rule:
    """Say which fields identify the items of a list whose schema does not."""
    parsed = parse_field(path)
    if not fields or not all(isinstance(field, str) for field in fields):
        raise RegistryError("key needs the name of at least one field", caller())
    return Key(path=parsed, fields=fields)
