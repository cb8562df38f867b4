"""Finding where entries belong in an object, and writing them there."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from crdbridge_converters.carry.edited_list import EditedList
from crdbridge_converters.carry.entry import POSITION, Entry, EntryPath, Selector, digest
from crdbridge_converters.carry.items import ItemContents, selectors
from crdbridge_converters.carry.outlines import Outlines
from crdbridge_converters.direction import Direction
from crdbridge_converters.schema.paths import generic
from crdbridge_converters.values import Object, Place, canonical, clone, decode, dig

_MISSING, _AMBIGUOUS = -1, -2


@dataclass(frozen=True, eq=False)
class Placement:
    """An entry, with where it belongs in one object."""

    entry: Entry
    place: Place
    """As much of the entry's path as exists, with indexes for selectors."""
    present: tuple[str, ...] = ()
    """For an order: the digests of the list's selectors."""

    @property
    def exists(self) -> bool:
        return len(self.place) == len(self.entry.path)

    @cached_property
    def target(self) -> Place:
        """The whole of its place. An item that it would make has the index -1."""
        rest = self.entry.path[len(self.place) :]
        return (*self.place, *(step if isinstance(step, str) else -1 for step in rest))

    @cached_property
    def rank(self) -> tuple[bytes, ...]:
        """Placements are written in this order, so that missing items are made in that of their selectors."""
        return tuple(canonical(step) for step in self.entry.path[len(self.place) :])


Guesses = Generator[list[Placement], bool, None]
"""Yields placements to try together, and is sent whether they were accepted."""


class _Index:
    """A list's items by their selectors. Further forms of the items are added only when one is not found."""

    def __init__(self, forms: Iterator[list[Selector]]) -> None:
        self._forms = forms
        self._positions: dict[bytes, int] = {}

    def position(self, selector: Selector) -> int:
        name = canonical(selector)
        while name not in self._positions:
            form = next(self._forms, None)
            if form is None:
                return _MISSING
            added: dict[bytes, int] = {}
            for at, each in enumerate(map(canonical, form)):
                added[each] = _AMBIGUOUS if each in added else at
            self._positions = added | self._positions
        return self._positions[name]


class Locator:
    """Every entry is located before any is written, since writing changes the items that name the rest."""

    def __init__(
        self,
        direction: Direction,
        converted: Object,
        contents: ItemContents,
        outlines: Outlines,
        entries: list[Entry],
    ) -> None:
        self._direction, self._converted, self._contents = direction, converted, contents
        self._outlines, self._entries = outlines, entries
        self._lists: dict[bytes, EditedList] = {}
        self._indexes: dict[tuple[Place, tuple[str, ...]], _Index] = {}

    @property
    def ambiguous(self) -> Place | None:
        """A list in which it could not tell which item has an entry."""
        return next((each.place for each in self._lists.values() if each.is_ambiguous), None)

    def renewed(self, placement: Placement, outlines: Outlines) -> Entry:
        """The entry, naming its items as they are now. `outlines` gets their lists."""
        path, place = placement.entry.path, placement.place
        lists = {
            depth: self._list(path[:depth], place[:depth])
            for depth in range(len(place))
            if isinstance(path[depth], list)
        }
        lists = {depth: each for depth, each in lists.items() if each.outline}
        steps = (
            lists[depth].selectors[int(place[depth])] if depth in lists else step
            for depth, step in enumerate(path)
        )
        entry = replace(placement.entry, path=tuple(steps))
        for depth, each in lists.items():
            outlines.add(
                entry.version, entry.path[:depth], each.items, [entry] if each.is_by_position else ()
            )
        return entry

    def locate(self, entry: Entry) -> Placement | None:
        node: Any = self._converted
        place: Place = ()
        for step in entry.path:
            if node is None:
                break
            if not _takes(node, step):
                return None
            if isinstance(step, str):
                if step not in node:
                    break
                found: str | int = step
            else:
                found = position = self._position(node, place, step, entry.path[: len(place)])
                if position == _AMBIGUOUS:
                    return None
                if position == _MISSING:
                    break
            node, place = node[found], (*place, found)
        rest = entry.path[len(place) :]
        # A null holds nothing, so the path exists only as far as its parent.
        existing = len(place) - 1 if node is None and rest else len(place)
        if existing < entry.parent or (rest and entry.op == "unset"):
            return None
        # Of items that are not there, only a keyed one can be made, or a whole one inserted.
        if any(isinstance(step, list) and (len(step) != 2 or step is not rest[-1]) for step in rest):
            return None
        if entry.op != "order" or rest:
            return Placement(entry, place)
        if type(node) is not list:
            return None
        return Placement(entry, place, self._digests(node, place, entry))

    def _position(self, items: list[Any], place: Place, selector: Selector, path: EntryPath) -> int:
        if isinstance(selector, list) and len(selector) != 3:
            return _MISSING  # It names an item to insert.
        if isinstance(selector, list) and selector[0] == POSITION:
            return self._list(path, place).positions.get(canonical(selector), _MISSING)
        keys = tuple(selector) if isinstance(selector, dict) else ()
        if (place, keys) not in self._indexes:
            self._indexes[place, keys] = _Index(self._forms(items, place, keys))
        found = self._indexes[place, keys].position(selector)
        if found == _MISSING and isinstance(selector, list):
            return self._list(path, place).positions.get(canonical(selector), _MISSING)
        return found

    def _list(self, path: EntryPath, place: Place) -> EditedList:
        name = canonical(list(path))
        if name not in self._lists:
            items, entries = dig(self._converted, *place), self._entries_by_list[name]
            self._lists[name] = EditedList(
                self._direction, self._contents, self._outlines, path, place, items, entries
            )
        return self._lists[name]

    @cached_property
    def _entries_by_list(self) -> defaultdict[bytes, list[Entry]]:
        """Those that name an item of it by content or by position."""
        found = defaultdict(list)
        for entry in self._entries:
            for depth, step in enumerate(entry.path):
                if isinstance(step, list) and len(step) == 3:
                    found[canonical(list(entry.path[:depth]))].append(entry)
        return found

    def _forms(self, items: list[Any], place: Place, keys: tuple[str, ...]) -> Iterator[list[Selector]]:
        if keys:
            yield [
                {key: dig(item, key) for key in keys} for item in self._contents.with_defaults(place, items)
            ]
        else:
            yield from (selectors(form, ()) for form in self._contents.as_once_written(place, items))

    def _digests(self, items: list[Any], place: Place, order: Entry) -> tuple[str, ...]:
        """Of the items' selectors, in the form of which the order knows the most."""
        keys, known = self._direction.back.list_keys(generic(place)), set(order.value)
        best: tuple[str, ...] = ()
        for form in self._contents.as_once_written(place, items):
            digests = tuple(digest(selector, 8) for selector in selectors(form, keys))
            if not best or len(known.intersection(digests)) > len(known.intersection(best)):
                best = digests
            if known.issuperset(best):
                return best
        earlier = self._list(order.path, place)
        if earlier.outline is None or earlier.is_by_position:
            return best
        edited = {at: digest(decode(selector), 8) for selector, at in earlier.positions.items()}
        return tuple(name if name in known else edited.get(at, name) for at, name in enumerate(best))


def with_entries(obj: Object, placements: list[Placement]) -> Object:
    """Write them, in place. One that no longer fits, since another changed its parent, is skipped."""
    made: dict[int, dict[str, int]] = {}
    sets = [placement for placement in placements if placement.entry.op == "set"]
    for placement in sorted(sets, key=attrgetter("rank")):
        _set(obj, placement, made)
    if len(sets) == len(placements):
        return obj
    # Indexes hold only until a list changes, so the lists are found first and changed last.
    layouts: dict[int, tuple[list[Any], list[int]]] = {}
    removed: set[tuple[int, object]] = set()
    for placement in sorted(placements, key=lambda placement: placement.entry.op != "order"):
        if placement.entry.op == "order" and type(items := _reach(obj, placement, made)) is list:
            names = dict(enumerate(placement.present)) | {
                at: name for name, at in made.get(id(items), {}).items()
            }
            layouts[id(items)] = (items, _ordered(len(items), names, placement.entry.value))
        elif placement.entry.op == "unset" and isinstance(placement.place[-1], str):
            _unset(obj, placement.place, placement.entry.parent)
        elif placement.entry.op == "unset" and type(items := dig(obj, *placement.place[:-1])) is list:
            if id(items) not in layouts:
                layouts[id(items)] = (items, list(range(len(items))))
            removed.add((id(items), placement.place[-1]))
    for items, layout in layouts.values():
        items[:] = [items[at] for at in layout if (id(items), at) not in removed]
    return obj


def _takes(node: Any, step: object) -> bool:
    return type(node) is (dict if isinstance(step, str) else list)


def _set(obj: Object, placement: Placement, made: dict[int, dict[str, int]]) -> None:
    steps: list[Any] = [*placement.place, *placement.entry.path[len(placement.place) :]]
    node: Any = obj
    for at, step in enumerate(steps):
        if not _takes(node, step):
            return
        if isinstance(step, dict | list):
            appended = made.setdefault(id(node), {})
            if (name := digest(step, 8)) not in appended:
                appended[name] = len(node)
                node.append(
                    {k: v for k, v in clone(step).items() if v is not None} if type(step) is dict else None
                )
            step = appended[name]
        elif isinstance(step, int) and step >= len(node):
            return
        current, value = dig(node, step), placement.entry.value
        if at + 1 < len(steps):
            if current is None:
                node[step] = {} if isinstance(steps[at + 1], str) else []
            node = node[step]
        elif not (value in ({}, []) and type(current) is type(value)):
            node[step] = clone(value)


def _reach(obj: Object, placement: Placement, made: dict[int, dict[str, int]]) -> Any:
    node = dig(obj, *placement.place)
    for step in placement.entry.path[len(placement.place) :]:
        found = step if isinstance(step, str) else made.get(id(node), {}).get(digest(step, 8))
        node = None if found is None else dig(node, found)
    return node


def _ordered(length: int, names: dict[int, str], wanted: list[str]) -> list[int]:
    """The items that the order knows trade places. Others stay where they are."""
    rank = {name: position for position, name in enumerate(wanted)}
    known = {at: rank[name] for at, name in names.items() if name in rank and at < length}
    moved = iter(sorted(known, key=known.__getitem__))
    return [next(moved) if at in known else at for at in range(length)]


def _unset(obj: Object, place: Place, parent: int) -> None:
    holder = dig(obj, *place[:-1])
    if type(holder) is dict and not (type(holder.get(place[-1])) is dict and holder[place[-1]]):
        holder.pop(place[-1], None)
        if not holder and len(place) - 1 > parent:
            _unset(obj, place[:-1], parent)
