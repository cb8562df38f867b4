"""A keyless list that may have been edited since its entries named its items."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from crdbridge_converters.carry.entry import POSITION, Entry, EntryPath, Selector
from crdbridge_converters.carry.items import ItemContents, by_content, content_of
from crdbridge_converters.carry.matching import Item, Leaf, Matching
from crdbridge_converters.carry.outlines import (
    Outline,
    Outlines,
    entry_digest,
    leaves_of,
    list_digest,
    name_digest,
)
from crdbridge_converters.direction import Direction
from crdbridge_converters.schema.node import ANYTHING
from crdbridge_converters.schema.paths import generic
from crdbridge_converters.values import Place, canonical


@dataclass
class EditedList:
    direction: Direction
    contents: ItemContents
    outlines: Outlines
    path: EntryPath
    place: Place
    converted: list[Any]
    entries: list[Entry]
    """Those that name an item of it."""
    is_ambiguous: bool = False

    @cached_property
    def is_by_position(self) -> bool:
        return any(POSITION in entry.path[len(self.path)] for entry in self.entries)

    @cached_property
    def outline(self) -> Outline | None:
        outline = self.outlines.get(self.direction.target, self.path)
        # 0.1.0 passes an outline on while it counts the items anew.
        if outline and self.is_by_position and not outline.entries >= set(map(entry_digest, self.entries)):
            return None
        return outline

    @cached_property
    def items(self) -> list[Any]:
        return self.contents.to_write(self.place, self.converted)

    @cached_property
    def _digests(self) -> list[str]:
        return [content_of(item) for item in self.items]

    @cached_property
    def selectors(self) -> list[Selector]:
        """Of the items as they are now."""
        return self._named(self._digests)

    @cached_property
    def positions(self) -> dict[bytes, int]:
        """Where each earlier selector's item is now."""
        if self.outline is None:
            self.is_ambiguous = self._lacks_the_outline_that_it_needs()
        elif self.outline.contents != self._digests:
            return self._matched(self.outline)
        return {} if self.is_ambiguous else {canonical(each): at for at, each in enumerate(self.selectors)}

    def _matched(self, outline: Outline) -> dict[bytes, int]:
        old = outline.read_items()
        names = [canonical(selector) for selector in self._named(outline.contents)]
        carried = self._carried()
        keys, by_position, _ = self.direction.back.identity(generic(self.place))
        new = self._as_outlined(set(outline.contents))
        own = self.contents.without_automatic(self.place, self.converted)
        matching = Matching(
            *self._with_renamed_fields(old, new),
            carried={at: frozenset(carried[name]) for at, name in enumerate(names) if name in carried},
            keys={name_digest((key,)) for key in keys or ("name",)},
            automatic=set().union(*(item.leaves for item in new)).difference(*map(leaves_of, own)),
            by_position=by_position,
        )
        matching.run()
        self.is_ambiguous = matching.is_ambiguous
        return {names[at]: to for at, to in matching.pairs.items()}

    def _named(self, contents: list[str]) -> list[Selector]:
        return (
            [[POSITION, at, 0] for at in range(len(contents))]
            if self.is_by_position
            else by_content(contents)
        )

    def _carried(self) -> dict[bytes, set[bytes]]:
        """By selector, what the item's entries do to it."""
        depth, carried = len(self.path), defaultdict(set)
        for entry in self.entries:
            effect = [list(entry.path[depth + 1 :]), entry.op, None if entry.op == "unset" else entry.value]
            carried[canonical(entry.path[depth])].add(canonical(effect))
        return carried

    def _as_outlined(self, known: set[str]) -> list[Item]:
        """With their contents in the form that the outline knows best, since defaults differ by release."""
        forms = (
            [*map(content_of, form)] for form in self.contents.as_once_written(self.place, self.converted)
        )
        contents = max(forms, key=lambda form: len(known.intersection(form)))
        return [Item(content, leaves_of(item)) for content, item in zip(contents, self.items, strict=True)]

    def _with_renamed_fields(self, old: list[Item], new: list[Item]) -> tuple[list[Item], list[Item]]:
        """A field that the schema no longer has may be any that no item had, so those compare by value."""
        before, after = ({leaf.name for item in items for leaf in item.leaves} for items in (old, new))
        schema = self.direction.target_schema.at(generic(self.place)) or ANYTHING
        gone = before - after - {name_digest(path) for path, _ in schema.walk()}
        unnamed = gone | (after - before) if gone else gone

        def renamed(item: Item) -> Item:
            leaves = (Leaf("", leaf.value) if leaf.name in unnamed else leaf for leaf in item.leaves)
            return Item(item.content, frozenset(leaves))

        return [*map(renamed, old)], [*map(renamed, new)]

    def _lacks_the_outline_that_it_needs(self) -> bool:
        """Only if it did not fit. What 0.1.0 stored has none, and reads as it did there."""
        stand_in = self.outlines.get(self.direction.target, ())
        if stand_in is None:
            return False
        if self.is_by_position:
            is_stated = self.direction.back.identity(generic(self.place)).is_stated
            return is_stated and list_digest(self._digests) not in stand_in.entries
        named, present = self._carried().keys(), set(map(canonical, self.selectors))
        # If every item is accounted for, the missing ones were just removed.
        return bool(named - present and present - named)
