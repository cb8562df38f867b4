"""Finding where entries belong in an object."""

from collections.abc import Iterator
from typing import Any

from crdbridge_converters.carry.entry import POSITION, Entry, Selector, digest
from crdbridge_converters.carry.item_contents import ItemContents
from crdbridge_converters.carry.items import selectors
from crdbridge_converters.carry.patching import Patch, takes
from crdbridge_converters.direction import Direction
from crdbridge_converters.schema.paths import generic
from crdbridge_converters.values import Object, Place, canonical, dig

_MISSING, _AMBIGUOUS = -1, -2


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

    def __init__(self, direction: Direction, converted: Object, contents: ItemContents) -> None:
        self._direction, self._converted, self._contents = direction, converted, contents
        self._indexes: dict[tuple[Place, tuple[str, ...]], _Index] = {}

    def locate(self, entry: Entry) -> Patch | None:
        node: Any = self._converted
        place: Place = ()
        for step in entry.path:
            if node is None:
                break
            if not takes(node, step):
                return None
            if isinstance(step, str):
                if step not in node:
                    break
                found: str | int = step
            else:
                found = position = self._position(node, place, step)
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
            return Patch(entry, place)
        return Patch(entry, place, self._digests(node, place, entry.value)) if type(node) is list else None

    def _position(self, items: list[Any], place: Place, selector: Selector) -> int:
        if isinstance(selector, list) and len(selector) != 3:
            return _MISSING  # It names an item to insert.
        if isinstance(selector, list) and selector[0] == POSITION:
            at = selector[1]
            return at if type(at) is int and 0 <= at < len(items) else _MISSING
        keys = tuple(selector) if isinstance(selector, dict) else ()
        if (place, keys) not in self._indexes:
            self._indexes[place, keys] = _Index(self._forms(items, place, keys))
        return self._indexes[place, keys].position(selector)

    def _forms(self, items: list[Any], place: Place, keys: tuple[str, ...]) -> Iterator[list[Selector]]:
        if keys:
            yield [
                {key: dig(item, key) for key in keys} for item in self._contents.with_defaults(place, items)
            ]
        else:
            yield from (selectors(form, ()) for form in self._contents.as_once_written(place, items))

    def _digests(self, items: list[Any], place: Place, order: list[str]) -> tuple[str, ...]:
        """Of the items' selectors, in the form of which the order knows the most."""
        keys, known = self._direction.back.list_keys(generic(place)), set(order)
        best: tuple[str, ...] = ()
        for form in self._contents.as_once_written(place, items):
            digests = tuple(digest(selector, 8) for selector in selectors(form, keys))
            if not best or len(known.intersection(digests)) > len(known.intersection(best)):
                best = digests
            if known.issuperset(best):
                break
        return best
