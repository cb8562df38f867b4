"""Taking a field to another path. `move` and rules such as `duration` build on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.errors import ConversionError
from crdbridge_converters.rules.base import (
    REVERSIBLE,
    UNSURE,
    Action,
    Input,
    Outcome,
    Rule,
    Way,
    check_same_scope,
    parse_path,
    scope_of,
)
from crdbridge_converters.rules.fields import ABSENT, SCALARS, Fields, holder, is_clear, put, take
from crdbridge_converters.rules.scope import for_each, split_scope
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Every, Path, Repeat, covered, is_under
from crdbridge_converters.values import Object

Mapper = Callable[[Any], Any]
"""From a field's value to its new one, or to ABSENT if it has none."""
Check = Callable[[Any, Any], bool]


@dataclass(frozen=True, eq=False, kw_only=True)
class Move(Rule):
    low: Path
    high: Path
    map_up: Mapper | None = None
    map_down: Mapper | None = None
    one_way: bool = False
    keep_occupied: bool = False

    def ends(self, up: bool) -> tuple[Path, Path]:
        """From where, and to where."""
        return (self.low, self.high) if up else (self.high, self.low)

    def schemas(self, way: Way) -> tuple[Schema, Schema]:
        """Of what it reads, and of what it writes."""
        old, new = self.ends(way.up)
        return way.reads.get(old, ANYTHING), way.writes.get(new, ANYTHING)

    def mapper(self, way: Way) -> Mapper | None:
        """What becomes of the value, unless it stays as it is. A null always does."""
        return self.map_up if way.up else self.map_down

    @property
    def provable(self) -> bool:
        nested = is_under(self.low, self.high) or is_under(self.high, self.low)
        repeats = any(isinstance(part, Repeat) for part in self.low)
        return not (self.one_way or self.keep_occupied or nested or repeats)

    def action(self, way: Way) -> Action | None:
        if self.one_way and not way.up:
            return None
        scope, (old, new) = split_scope(*self.ends(way.up))
        old_name, new_name = old[-1], new[-1]
        mapper = self.mapper(way)
        maps, maps_back = bool(mapper or self.mapper(way.back)), self.maps_back(way)
        unwraps, has_parent, is_rename = is_under(old, new), len(old) > 1, old[:-1] == new[:-1]

        def move(node: Object) -> Outcome:
            parent = holder(node, old) if has_parent else node
            if parent is None or old_name not in parent:
                parent = holder(node, new) or {}
                if unwraps and parent.get(new_name) == {}:
                    del parent[new_name]  # An empty wrapper has nothing to unwrap, and is of the wrong type.
                return UNSURE if new_name in parent else REVERSIBLE
            value = parent[old_name]
            result = value if mapper is None or value is None else mapper(value)
            if result is ABSENT:
                self.without_result(node, old, new)
                return UNSURE
            del parent[old_name]
            if is_rename and new_name not in parent:
                parent[new_name] = result
            else:
                if has_parent and not parent:
                    take(node, old[:-1])
                was_clear = is_clear(node, new)
                put(node, new, result, keep=self.keep_occupied)
                if not was_clear:
                    return UNSURE
            return REVERSIBLE if not maps or maps_back(value, result) else UNSURE

        return for_each(self, way, scope, old, move)

    def without_result(self, node: Object, old: Fields, new: Fields) -> None:
        """What to do where the mapper gives ABSENT. By default the field stays where it is."""

    def maps_back(self, way: Way) -> Check:
        """Tells from a value and its result whether the result is sure to map back to the value."""
        return _trying(self.mapper(way.back) or (lambda result: result))

    def inputs(self, way: Way) -> list[Input]:
        return [Input(self.ends(way.up)[0])]

    def reshape(self, shape: Shape, way: Way) -> None:
        old, new = self.ends(way.up)
        moved = shape.find(old) if self.one_way and not way.up else shape.take(old)
        shape.put(new, self.shape_written(moved, way))

    def shape_written(self, read: Shape, way: Way) -> Shape:
        """What the rules after it may count on."""
        return Shape() if self.mapper(way) else read

    def follow(self, path: Path, up: bool) -> Path:
        old, new = self.ends(up)
        length = None if self.one_way and not up else covered(old, path)
        if length is None:
            return path
        scope, inside = len(scope_of(old)), path[length:]
        return (*path[: length - len(old) + scope], *new[scope:], *(inside and self.follow_inside(inside)))

    def follow_inside(self, inside: Path) -> Path:
        """Where a part of the value goes. The path is not empty."""
        return inside


def _trying(inverse: Mapper) -> Check:
    def check(value: Any, result: Any) -> bool:
        if type(value) not in SCALARS or type(result) not in SCALARS:
            return False
        try:
            back = inverse(result)
        except ConversionError:
            return False
        return type(back) is type(value) and back == value

    return check


def parse_ends(from_: str, to: str, *, maps: bool) -> tuple[Path, Path]:
    low, high = parse_path(from_), parse_path(to)
    if not maps:
        # To move every item is to move the list.
        while low[1:] and low[-1] == high[-1] and isinstance(low[-1], Every):
            low, high = low[:-1], high[:-1]
    check_same_scope(low, high)
    return low, high
