"""What `wrap`, `index` and a `split` into a list share: one end is a list, and the other is not."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import ConversionError
from crdbridge_converters.rules.base import Identity, Way
from crdbridge_converters.rules.plain_move import Check, Mapper, Move
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path, covered
from crdbridge_converters.values import same


@dataclass(frozen=True, eq=False, kw_only=True)
class ListRule(Move):
    @abstractmethod
    def mapper(self, way: Way) -> Mapper:
        """It leaves its argument as it is."""

    def maps_back(self, way: Way) -> Check:
        inverse = self.mapper(way.back)

        def check(value: Any, result: Any) -> bool:
            try:
                return value is None if result is None else same(inverse(result), value)
            except ConversionError:
                return False

        return check

    def reads_list(self, way: Way, *, otherwise: bool) -> bool:
        """Either schema can tell. Where they do not, the answer is `otherwise`."""
        read, written = self.schemas(way)
        if (read.type == "array") != (written.type == "array"):
            return read.type == "array"
        if is_typed(read) != is_typed(written):
            return is_typed(written)
        return otherwise

    @property
    def items_identity(self) -> Identity:
        """The other end knows an item by its position alone, unless a rule says otherwise."""
        return Identity(by_position=True)

    def identity(self, path: Path, up: bool) -> Identity | None:
        return self.items_identity if covered(self.ends(up)[0], path) == len(path) else None


def is_typed(schema: Schema) -> bool:
    return schema.type_name != "untyped"
