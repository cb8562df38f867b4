"""What a round trip changed, as the entries that undo it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from crdbridge_converters.carry.entry import FORMAT, POSITION, Entry, EntryPath, Selector, digest
from crdbridge_converters.carry.items import ItemContents, identities, insertions, pair, selectors
from crdbridge_converters.carry.outlines import Outlines
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import ANYTHING, LIST_TYPE, Schema
from crdbridge_converters.schema.paths import Every, Path, generic, render, select
from crdbridge_converters.values import Object, Place, canonical, decode, dig, encode_sorted, same

MAX_FIELDS = 64
"""Bounds the cost where a schema allows any field name. The rest count as held in no other form."""

_Edit = Callable[[Any, Any, Schema], None]


class _Position(NamedTuple):
    """Where a value is, in three terms that differ once a list is reordered."""

    entry_path: EntryPath
    original: Place
    returned: Place

    def field(self, name: str) -> "_Position":
        return _Position((*self.entry_path, name), (*self.original, name), (*self.returned, name))

    def item(self, selector: Selector, original: int, returned: int) -> "_Position":
        return _Position((*self.entry_path, selector), (*self.original, original), (*self.returned, returned))


class Losses:
    """`at` is a path in the annotation's terms, and `parent` how much of it must exist to restore."""

    def __init__(
        self,
        direction: Direction,
        converted: Object,
        contents: ItemContents,
        outlines: Outlines,
        skip_defaults: bool,
    ) -> None:
        """`outlines` gets each keyless list that has entries."""
        self._outlines = outlines
        self._direction, self._converted, self._contents = direction, converted, contents
        self._skip_defaults = skip_defaults
        self._entries: list[Entry] = []
        self._replaced: dict[Place, Entry] = {}
        """Homeless entries in whose place the way back gives another value."""

    def between(self, incoming: bytes, returned: Object) -> list[Entry]:
        """`returned` is used up."""
        original = decode(incoming)
        for obj in (original, returned):
            self._remove_uncarried(obj)
            for part in ("labels", "annotations"):
                obj["metadata"][part] = obj["metadata"].get(part) or {}
        self._fields(original, returned, self._direction.source_schema, _Position((), (), ()), 0)
        if self._replaced:
            for place in OtherForms(self._direction, incoming).among(self._replaced):
                self._replaced[place].homeless = False
        return self._entries

    def _remove_uncarried(self, obj: Object) -> None:
        for path in self._direction.uncarried:
            for holder in select(obj, path[:-1]):
                if type(holder) is dict:
                    holder.pop(path[-1], None)

    def _compare(
        self, original: Any, returned: Any, schema: Schema, position: _Position, parent: int
    ) -> None:
        if type(original) is dict and type(returned) is dict:
            self._fields(original, returned, schema, position, parent)
        elif type(original) is list and type(returned) is list:
            self._items(original, returned, schema, position, parent)
        else:
            entry = self._add(position.entry_path, parent, value=original)
            if entry.homeless and returned is not None:
                self._replaced[position.original] = entry

    def _fields(
        self, original: Object, returned: Object, schema: Schema, position: _Position, parent: int
    ) -> None:
        at = position.entry_path
        if self._stands_alone(schema, position.returned):
            parent = len(at)
        for name, value in original.items():
            if name not in returned:
                child = schema.child(name) or ANYTHING
                if not (self._skip_defaults and child.is_default(value)):
                    self._missing(value, child, (*at, name), parent)
            elif not same(value, returned[name]):
                child = schema.child(name) or ANYTHING
                self._compare(value, returned[name], child, position.field(name), parent)
        for name in returned.keys() - original.keys():
            self._added(returned[name], (*at, name), len(at))

    def _stands_alone(self, schema: Schema, place: Place) -> bool:
        """Does deleting this take what it holds along? Not if it only groups fields that moved elsewhere."""
        if place[:1] == ("metadata",):
            return False
        return bool(schema.raw.get("required")) or type(dig(self._converted, *place)) is dict

    def _missing(self, value: Any, schema: Schema, at: EntryPath, parent: int) -> None:
        """Split as finely as server-side apply tracks owners."""
        if type(value) is dict and value:
            for name, child in value.items():
                self._missing(child, schema.child(name) or ANYTHING, (*at, name), parent)
        elif type(value) is list and value and schema.raw.get(LIST_TYPE) in ("map", "set"):
            self._order(at, parent, self._missing_items(value, schema, at, parent), [])
        else:
            self._add(at, parent, value=value)

    def _missing_items(self, items: list[Any], schema: Schema, at: EntryPath, parent: int) -> list[Selector]:
        if identities(items, schema.list_keys):
            named = selectors(items, schema.list_keys)
            for item, selector in zip(items, named, strict=True):
                self._missing(item, schema.items or ANYTHING, (*at, selector), parent)
            return named
        numbered = insertions(items)
        for item, insertion in zip(items, numbered, strict=True):
            self._add((*at, insertion), parent, value=item)
        return list(numbered)

    def _added(self, value: Any, at: EntryPath, parent: int) -> None:
        if type(value) is dict and value:
            for name, child in value.items():
                self._added(child, (*at, name), parent)
        else:
            self._add(at, parent, op="unset")

    def _items(
        self, original: list[Any], returned: list[Any], schema: Schema, position: _Position, parent: int
    ) -> None:
        at, place = position.entry_path, position.returned
        pairs, named = self._paired_and_named(original, returned, place)
        first = len(self._entries)
        item_schema = schema.child(Every.ITEM) or ANYTHING
        for was, now in pairs.items():
            if not same(original[was], returned[now]):
                self._compare(
                    original[was],
                    returned[now],
                    item_schema,
                    position.item(named[now], was, now),
                    len(at) + 1,
                )
        kept = set(pairs.values())
        for now in set(range(len(returned))) - kept:
            self._add((*at, named[now]), len(at) + 1, op="unset")
        if type(dig(self._converted, *place)) is list:
            parent = len(at)
        lost = iter(
            self._missing_items([v for was, v in enumerate(original) if was not in pairs], schema, at, parent)
        )
        wanted = [named[pairs[was]] if was in pairs else next(lost) for was in range(len(original))]
        self._order(at, parent, wanted, [named[now] for now in sorted(kept)])
        _, by_position, is_stated = self._direction.identity(generic(place))
        # Where a rule such as `wrap` implies the position, that is all the other version knows of an item.
        if self._entries[first:] and named and isinstance(named[0], list) and (is_stated or not by_position):
            items = self._contents.to_write(place, returned)
            self._outlines.add(
                self._direction.source, at, items, self._entries[first:] if by_position else ()
            )

    def _paired_and_named(
        self, original: list[Any], returned: list[Any], place: Place
    ) -> tuple[dict[int, int], list[Selector]]:
        """Which returned item each original one became, and the returned items' selectors."""
        keys, by_position, _ = self._direction.identity(generic(place))
        if by_position:
            pairs = {at: at for at in range(min(len(original), len(returned)))}
            return pairs, [[POSITION, at, 0] for at in range(len(returned))]
        defaulted = self._contents.with_defaults(place, returned)
        contents = defaulted if identities(defaulted, keys) else self._contents.to_write(place, returned)
        return pair(original, returned, keys), selectors(contents, keys)

    def _order(self, at: EntryPath, parent: int, wanted: list[Selector], present: list[Selector]) -> None:
        """Restoring appends missing items in the order of their selectors. Any other order is recorded."""
        rest = wanted[len(present) :]
        if wanted[: len(present)] != present or rest != sorted(rest, key=canonical):
            self._add(at, parent, op="order", value=[digest(selector, 8) for selector in wanted])

    def _add(self, at: EntryPath, parent: int, **what: Any) -> Entry:
        homeless = what.keys() == {"value"} and not self._direction.has_place_for(generic(at))
        entry = Entry(FORMAT, self._direction.source, at, parent, homeless=homeless, **what)
        self._entries.append(entry)
        return entry


class OtherForms:
    """Whether the other version holds a value in another form, where no rule says where the value went.

    A function that turns `timeout: 2m` into `timeoutSeconds: 120` gives `2m0s` on the way back. One that
    drops `timeout` may give `2m0s` too, as a constant. Only in the first does the result depend on the field.
    Each field costs at most two conversions, however many list items or map values have it.
    """

    def __init__(self, direction: Direction, incoming: bytes) -> None:
        self._direction, self._incoming = direction, incoming

    def among(self, places: Iterable[Place]) -> set[Place]:
        """The places of the incoming object on which the converted one depends."""
        by_field: defaultdict[Path, list[Place]] = defaultdict(list)
        for place in sorted(places):
            by_field[path_of(self._direction.source_schema, place)].append(place)
        found: set[Place] = set()
        for field in sorted(by_field, key=render)[:MAX_FIELDS]:
            # Removing alone would miss a function that needs the field, or that assumes this very value.
            if any(self._changes_result(edit, field, by_field[field]) for edit in (_remove, _replace)):
                found.update(by_field[field])
        return found

    def _changes_result(self, edit: _Edit, field: Path, places: list[Place]) -> bool:
        obj: Object = decode(self._incoming)
        schema = self._direction.source_schema.at(field) or ANYTHING
        # Last first, since removing an item moves those after it.
        for place in reversed(places):
            edit(dig(obj, *place[:-1]), place[-1], schema)
        try:
            return encode_sorted(self._direction.run(obj)) != self._result
        except ConversionError:
            return False

    @cached_property
    def _result(self) -> bytes:
        return encode_sorted(self._direction.run(decode(self._incoming)))


def _remove(container: Any, key: Any, schema: Schema) -> None:
    del container[key]


def _replace(container: Any, key: Any, schema: Schema) -> None:
    container[key] = _another(container[key], schema)


def _another(value: Any, schema: Schema) -> Any:
    """A different value that a converter is likely to take."""
    for allowed in schema.raw.get("enum") or ():
        if not same(allowed, value):
            return allowed
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value // 2 if abs(value) > 1 else value + 1
    if isinstance(value, str):
        changed, digits = re.subn("[0-9]", lambda digit: "2" if digit[0] == "1" else "1", value, count=1)
        return changed if digits else f"{value}x"
    return value
