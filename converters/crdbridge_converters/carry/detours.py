"""Values that were carried for a version which is not on the route.

Which version a value is carried for depends on the route that wrote it. With steps v1-v2 and v2-v3, a field
of both v2 and v3 is carried for v2. With a step v1-v3 as well, it is carried for v3. Either must reach both.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import Any

from crdbridge_converters.carry.entry import Entry
from crdbridge_converters.direction import Direction
from crdbridge_converters.values import same

Route = list[Direction]

_MOST_ROUTES_SEARCHED = 200
_ABSENT: Any = object()


class Detours:
    def __init__(self, directions: Collection[Direction], routes: Mapping[tuple[str, str], Route]) -> None:
        self._routes = routes
        self._around = {each: _ways_around(each, directions) for each in directions}

    def around(self, direction: Direction, versions: Collection[str]) -> Route | None:
        """Another way between the step's ends: the shortest that passes the most of these versions."""

        def passed(route: Route) -> int:
            return sum(step.target in versions for step in route)

        best = max(self._around[direction], key=passed, default=None)
        return best if best and passed(best) else None

    def beyond(self, target: str, entries: Iterable[Entry]) -> Route:
        """Out and back, to a version whose carried field the target can now hold. Usually there is none."""
        for entry in entries:
            way_back = self._routes.get((entry.version, target))
            if entry.homeless and way_back and _has_place_all_the_way(entry, way_back):
                return self._routes[target, entry.version] + way_back
        return []


def combined(direct: Any, plain_direct: Any, around: Any, plain_around: Any) -> Any:
    """The direct step's result, with what carry added on the detour. The plain results are without carry."""
    if same(around, plain_around):
        return direct
    values = (direct, plain_direct, around, plain_around)
    if type(around) is dict and all(type(value) is dict or value is _ABSENT for value in values):
        maps: list[dict[str, Any]] = [{} if value is _ABSENT else value for value in values]
        fields = {
            name: combined(*(each.get(name, _ABSENT) for each in maps)) for name in {**maps[0], **around}
        }
        return {name: value for name, value in fields.items() if value is not _ABSENT}
    if all(type(value) is list and len(value) == len(direct) for value in values):
        return [combined(*items) for items in zip(*values, strict=True)]
    return around if same(direct, plain_direct) else direct


def _has_place_all_the_way(entry: Entry, route: Route) -> bool:
    path = entry.field
    for direction in route:
        if not direction.has_place_for(path):
            return False
        path = direction.follow(path)
    return True


def _ways_around(step: Direction, directions: Collection[Direction]) -> list[Route]:
    """Shortest first. The search is bounded, for a registry with a step between every two versions."""
    ordered = sorted(directions, key=lambda each: (each.source, each.target))
    queue = [[each] for each in ordered if each.source == step.source and each is not step]
    found = []
    for route in islice(queue, _MOST_ROUTES_SEARCHED):
        end, visited = route[-1].target, {each.source for each in route}
        if end == step.target:
            found.append(route)
        else:
            queue += [[*route, each] for each in ordered if each.source == end and each.target not in visited]
    return found
