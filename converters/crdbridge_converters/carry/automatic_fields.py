"""The fields that a default or a `fill` puts into a list's items, with nobody writing them.

An item without a key is known by its content. A later release may add such a field to every item, and what
was carried in them must still find its place.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from crdbridge_converters.direction import Direction
from crdbridge_converters.schema.paths import Every, Path, covered, select, without_picks
from crdbridge_converters.values import Object


@dataclass(frozen=True, eq=False)
class AutomaticField:
    path: Path
    """Within an item."""
    is_its_value: Callable[[Any], bool]
    is_fill: bool

    def holders_in(self, item: Any) -> list[Object]:
        """The objects in the item that have this field with its automatic value."""
        name = self.path[-1]
        return [
            holder
            for holder in select(item, self.path[:-1])
            if type(holder) is dict and name in holder and self.is_its_value(holder[name])
        ]


class AutomaticFields:
    def __init__(self, routes: Mapping[tuple[str, str], Sequence[Direction]]) -> None:
        self._routes = routes
        self._directions = {direction for route in routes.values() for direction in route}
        # Bounded, since paths through maps hold users' keys.
        self.in_items = lru_cache(1024)(self._in_items)

    def _in_items(self, version: str, list_path: Path) -> list[AutomaticField]:
        """Those of any version, since an object may have come through it."""
        item = (*list_path, Every.ITEM)
        found = []
        for path, is_its_value, is_fill in (*self._fills(version), *self._defaults(version, item)):
            for cut in range(1, len(path)):
                if covered(path[:cut], item) == len(item) and isinstance(path[-1], str):
                    found.append(AutomaticField(path[cut:], is_its_value, is_fill))
                    break
        return found

    def _fills(self, version: str) -> Iterator[tuple[Path, Callable[[Any], bool], bool]]:
        for direction in sorted(self._directions, key=lambda each: (each.source, each.target)):
            for path, rule in direction.declarations:
                for may_give in rule.filled_fields().values():
                    yield self._followed(without_picks(path), direction.source, version), may_give, True

    def _defaults(self, version: str, item: Path) -> Iterator[tuple[Path, Callable[[Any], bool], bool]]:
        choice = next(iter(self._directions)).schemas
        for schemas in choice.each:
            for other in sorted(target for source, target in self._routes if source == version):
                there = self._followed(item, version, other)
                if schema := schemas[other].at(there):
                    for path, node in schema.walk(there):
                        if "default" in node.raw:
                            yield self._followed(path, other, version), node.is_default, False

    def _followed(self, path: Path, source: str, target: str) -> Path:
        for direction in self._routes.get((source, target), ()):
            path = direction.follow(path)
        return path
