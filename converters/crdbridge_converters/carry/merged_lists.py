"""Lists that a function merges into one, and that its way back leaves merged.

`main: [a, b]` and `extra: [c, d]` come back as `main: [a, b, c, d]`. Carry then holds all of `extra`, and
that `c` and `d` must leave `main`. Once `c` is edited, that copy of `extra` is out of date. It still says
which items were in it, so the lists are made again from the items as they are now.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from crdbridge_converters.carry.entry import Entry
from crdbridge_converters.carry.placing import Guesses, Placement
from crdbridge_converters.values import Object, Place, canonical, dig


@dataclass(frozen=True, eq=False)
class _Part:
    """One of the lists that were merged, and the placements that bring it back as it was."""

    whole: Placement
    """Sets the whole list."""
    placements: list[Placement]


@dataclass(frozen=True)
class MergedList:
    place: Place
    items: list[Any]
    removals: list[Placement]
    """They take its items out, or the whole of it."""
    part_of: dict[int, _Part]
    """By position, for each item that is known to come from another list."""

    @property
    def placements(self) -> list[Placement]:
        parts = dict.fromkeys(self.part_of.values())
        return [*self.removals, *(placement for part in parts for placement in part.placements)]

    def guesses(self, is_allowed: Callable[[Entry], bool], unsolved: list[Placement]) -> Guesses:
        """If none is accepted, its placements are added to `unsolved`."""
        if (yield self.placements):
            return
        for assignment in self._assignments():
            placements = self._moving(assignment)
            if all(
                is_allowed(placement.entry) for placement in placements if placement.entry.op == "set"
            ) and (yield placements):
                return
        unsolved += self.placements

    def _assignments(self) -> Iterator[dict[int, _Part]]:
        """An item that is new or edited stays, if it can. If not, it joins its neighbour's list."""
        positions = range(len(self.items))
        after, before = self._spread(positions), self._spread(positions[::-1])
        between = {at: part for at, part in after.items() if before.get(at) is part}
        if not self._is_all_removed:
            yield from (self.part_of, between, after, before)
        yield before | after

    def _spread(self, positions: range) -> dict[int, _Part]:
        assignment, last = {}, None
        for at in positions:
            if last := self.part_of.get(at, last):
                assignment[at] = last
        return assignment

    @property
    def _is_all_removed(self) -> bool:
        return self.removals[0].place == self.place

    def _moving(self, assignment: dict[int, _Part]) -> list[Placement]:
        contents = defaultdict(list)
        for at, part in sorted(assignment.items()):
            contents[part].append(self.items[at])
        sets = [
            Placement(replace(part.whole.entry, value=items), part.whole.place)
            for part, items in contents.items()
        ]
        if self._is_all_removed:
            return sets + self.removals
        return sets + [Placement(self.removals[0].entry, (*self.place, at)) for at in assignment]


def merged_lists(converted: Object, placements: list[Placement]) -> list[MergedList]:
    removals: defaultdict[Place, list[Placement]] = defaultdict(list)
    for placement in placements:
        if placement.entry.op == "unset":
            is_item = isinstance(placement.place[-1], int)
            removals[placement.place[:-1] if is_item else placement.place].append(placement)
    lists = {place: items for place in removals if type(items := dig(converted, *place)) is list}
    parts = _parts_by_scope(placements) if lists else {}
    found, taken = [], set[_Part]()
    for place, items in lists.items():
        candidates = [each for each in parts.get(_scope(place), ()) if each[0] not in taken]
        if part_of := _origins(items, place, removals[place], candidates):
            found.append(MergedList(place, items, removals[place], part_of))
            taken.update(part_of.values())
    return found


def _origins(
    items: list[Any], place: Place, removals: list[Placement], candidates: list[tuple[_Part, list[Any]]]
) -> dict[int, _Part]:
    """Which list had each of the items that are to be taken out."""
    selector = removals[0].entry.path[-1]
    keys = tuple(selector) if isinstance(selector, dict) else ()

    def name(item: Any) -> bytes:
        return canonical([dig(item, key) for key in keys] or item, nulls=False)

    homes = defaultdict(list)
    for part, old_items in candidates:
        for item in old_items:
            homes[name(item)].append(part)
    positions = [placement.place[-1] for placement in removals if placement.place != place] or list(
        range(len(items))
    )
    origins = {}
    for at in sorted(int(position) for position in positions):
        if had := homes[name(items[at])]:
            origins[at] = had.pop(0)
    return origins


def _parts_by_scope(placements: list[Placement]) -> dict[Place, list[tuple[_Part, list[Any]]]]:
    """Each list that the placements bring back whole, with its items."""
    by_item: defaultdict[Place, list[Placement]] = defaultdict(list)
    parts = defaultdict(list)
    for placement in placements:
        entry = placement.entry
        rest = entry.path[len(placement.place) :]
        names = next((at for at, step in enumerate(rest) if not isinstance(step, str)), len(rest))
        if entry.op == "set" and names == len(rest) and type(entry.value) is list:
            parts[_scope(placement.target)].append((_Part(placement, [placement]), entry.value))
        elif rest and (names < len(rest) or entry.op == "order"):
            by_item[placement.target[: len(placement.place) + names]].append(placement)
    # A list whose items have owners of their own is carried an item or a leaf at a time.
    for target, group in by_item.items():
        first = group[0]
        whole = Placement(replace(first.entry, path=first.entry.path[: len(target)], op="set"), first.place)
        steps = [
            (placement.entry.path[len(target)], placement.entry.value)
            for placement in group
            if placement.entry.op == "set"
        ]
        old_items = {canonical(step): step if isinstance(step, dict) else value for step, value in steps}
        parts[_scope(target)].append((_Part(whole, group), list(old_items.values())))
    return parts


def _scope(place: Place) -> Place:
    """The list item that the place is in, or the root. Lists are merged only within one."""
    return place[: max((at + 1 for at, step in enumerate(place) if isinstance(step, int)), default=0)]
