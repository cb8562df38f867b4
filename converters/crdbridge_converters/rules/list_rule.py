"""What `wrap`, `index` and a `split` into a list share: one end is a list, and the other is not."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from crdbridge_converters.rules.base import REVERSIBLE, UNSURE, Action, Identity, Outcome, Rule, Way
from crdbridge_converters.rules.fields import ABSENT, ITEM, Fields, holder, is_clear, put, take
from crdbridge_converters.rules.scope import for_each, scope_of, split_scope
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Path, Repeat, covered, is_under
from crdbridge_converters.values import Object


class Converted(NamedTuple):
    value: Any
    """ABSENT leaves the field out."""
    is_reversible: bool


Converter = Callable[[Any], Converted]
"""It is never given null, which moves as it is."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ListRule(Rule):
    low: Path
    high: Path

    @abstractmethod
    def converter(self, way: Way, outputs: Mapping[Path, Schema]) -> Converter:
        """What becomes of the value."""

    @abstractmethod
    def follow_inside(self, inside: Path) -> Path:
        """Where a part of the value goes. The path is not empty, so it shows which end it is of."""

    def ends(self, up: bool) -> tuple[Path, Path]:
        """From where, and to where."""
        return (self.low, self.high) if up else (self.high, self.low)

    def schemas(self, way: Way, outputs: Mapping[Path, Schema]) -> tuple[Schema, Schema]:
        """Of what it reads, and of what it writes."""
        old, new = self.ends(way.up)
        return way.reads.get(old, ANYTHING), outputs.get(new, ANYTHING)

    def reads_list(self, way: Way, outputs: Mapping[Path, Schema], *, otherwise: bool) -> bool:
        """Either schema can tell. Where they do not, the answer is `otherwise`."""
        read, written = self.schemas(way, outputs)
        if (read.type == "array") != (written.type == "array"):
            return read.type == "array"
        if is_typed(read) != is_typed(written):
            return is_typed(written)
        return otherwise

    @property
    def provable(self) -> bool:
        nested = is_under(self.low, self.high) or is_under(self.high, self.low)
        return not nested and not any(isinstance(part, Repeat) for part in self.low)

    def action(self, way: Way, outputs: Mapping[Path, Schema]) -> Action:
        scope, (old, new) = split_scope(*self.ends(way.up))
        convert, replaces_parent = self.converter(way, outputs), is_under(old, new)
        shared_parent = _shared_parent(old, new)

        def change(node: Object) -> Outcome:
            value = take(node, old)
            if value is ABSENT:
                parent = holder(node, new) or {}
                if replaces_parent and parent.get(new[-1]) == {}:
                    del parent[new[-1]]  # It holds nothing to convert, and is of the wrong type.
                return UNSURE if new[-1] in parent else REVERSIBLE
            result, is_reversible = Converted(None, is_reversible=True) if value is None else convert(value)
            sure = is_reversible and is_clear(node, new)
            if result is not ABSENT or new == (ITEM,):
                put(node, new, result)
            elif shared_parent:
                put(node, shared_parent, {}, keep=True)  # Taking the field may have removed it.
            return REVERSIBLE if sure else UNSURE

        return for_each(self, way, scope, old, change)

    @property
    def items_identity(self) -> Identity:
        """The other end knows an item by its position alone, unless a rule says otherwise."""
        return Identity(by_position=True)

    def identity(self, path: Path, up: bool) -> Identity | None:
        return self.items_identity if covered(self.ends(up)[0], path) == len(path) else None

    def follow(self, path: Path, up: bool) -> Path:
        old, new = self.ends(up)
        length = covered(old, path)
        if length is None:
            return path
        scope, inside = len(scope_of(old)), path[length:]
        moved = (*path[: length - len(old) + scope], *new[scope:])
        return moved + self.follow_inside(inside) if inside else moved


def is_typed(schema: Schema) -> bool:
    return schema.type_name != "untyped"


def _shared_parent(old: Fields, new: Fields) -> Fields:
    parent = old[:-1]
    while parent != new[:-1][: len(parent)]:
        parent = parent[:-1]
    return parent
