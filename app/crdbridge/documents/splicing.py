"""Editing one YAML document, so that only the entries that changed are written anew.

ruamel.yaml's round trip drops the comments that follow a removed key, and indents the rest its own way.
"""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from crdbridge.documents.layout import Entry, Layout
from crdbridge.documents.writing import dump_value
from crdbridge_converters.values import Object, Place, canonical, dig, same

Key = str | int
Pair = tuple[Key | None, Key | None]
"""An entry's old key and its new one. The old is None if it was added, and the new if it was removed."""
Moves = Mapping[Place, Place]
"""For a place in the new value, the place in the old one whose text and comments it takes."""


class _MovedEntry(NamedTuple):
    comments_above: str
    entry: Entry
    old_value: Any


def splices(text: str, old: Object, new: Object, moves: Moves) -> Iterator[str]:
    """Candidates, the closest to the text first. One may be wrong, as where an alias's anchor changed."""
    layout = Layout(text)
    root = layout.root
    if root.entries:
        before = text[: root.entries[0].start]
        after = text[layout.line_end(root.end) :]
        for plain in (False, True):
            yield before + _Splicer(layout, old, moves, plain=plain).collection(root, old, new, ()) + after
    comments = "".join(f"{comment}\n" for comment in layout.comments(0, len(text)))
    yield comments + dump_value(new, flow=root.flow)


class _Splicer:
    """An entry's text runs from its key or dash to the end of its last line, without the line break."""

    def __init__(self, layout: Layout, old: Object, moves: Moves, *, plain: bool) -> None:
        """With `plain`, aliases are written out and no block scalar is added: uglier, but safer."""
        self._layout = layout
        self._text = layout.text
        self._plain = plain
        self._sources: dict[Place, _MovedEntry] = {}
        for to, source in moves.items():
            if found := self._find(source):
                self._sources[to] = _MovedEntry(*found, dig(old, *source))
        self._moved = {id(moved.entry) for moved in self._sources.values()}
        self._parents_of_moves = {to[:depth] for to in self._sources for depth in range(len(to))}

    def _find(self, place: Place) -> tuple[str, Entry] | None:
        above, entry = "", self._layout.root
        for step in place:
            entries = self._entries(entry, by_key=isinstance(step, str))
            if step not in entries:
                return None
            above, entry = entries[step]
        return above, entry

    def _entries(self, parent: Entry, by_key: bool) -> dict[Key, tuple[str, Entry]]:
        """Each with the comments and blank lines above it."""
        entries: dict[Key, tuple[str, Entry]] = {}
        previous = None
        for index, entry in enumerate(parent.entries):
            above = self._text[previous + 1 : self._layout.line_start(entry.start)] if previous else ""
            entries[entry.key if by_key else index] = (above, entry)
            previous = self._layout.line_end(entry.end)
        return entries

    def _indent(self, entry: Entry) -> str:
        return " " * (entry.start - self._layout.line_start(entry.start))

    def collection(self, parent: Entry, old: Any, new: Any, place: Place) -> str:
        layout, indent = self._layout, self._indent(parent.entries[0])
        entries = self._entries(parent, by_key=isinstance(old, dict))
        if isinstance(old, dict):
            staying = {key: old[key] for key in old if id(entries[key][1]) not in self._moved}
            pairs = _pair_keys(staying, new)
        else:
            pairs = _pair_items(old, new)
        lines = []
        for old_key, new_key in pairs:
            if old_key is not None:
                above, entry = entries[old_key]
                if new_key is not None and (*place, new_key) not in self._sources:
                    text = self._edit_entry(entry, old[old_key], (*place, new_key), new[new_key], indent)
                    lines.append(f"{above}{indent}{text}\n")
                    continue
                # The entry goes, and its comments stay.
                comments = layout.comments(entry.start, layout.line_end(entry.end))
                lines.append(above + "".join(f"{indent}{comment}\n" for comment in comments))
            if new_key is not None:
                lines.append(self._new_lines((*place, new_key), new[new_key], indent))
        return "".join(lines).removeprefix(indent).removesuffix("\n")

    def _edit_entry(self, entry: Entry, old: Any, place: Place, new: Any, indent: str) -> str:
        layout, key = self._layout, place[-1]
        start, end = entry.start, layout.line_end(entry.end)
        new_name = ""
        if isinstance(key, str) and key != entry.key:
            start = entry.key_end
            new_name = _inside_brackets(dump_value([key], flow=True, blocks=False))
        if same(old, new) and not (self._plain and entry.aliased):
            return new_name + self._text[start:end]
        if entry.entries and new and type(old) is type(new):
            return (
                new_name
                + self._text[start : entry.entries[0].start]
                + self.collection(entry, old, new, place)
            )
        first_end = layout.line_end(entry.start)
        beside = "".join(f"  {comment}" for comment in layout.comments(entry.start, first_end))
        within = "".join(f"{comment}\n{indent}" for comment in layout.comments(first_end, end))
        first, newline, rest = self._dump_entry(place, new, indent, entry.flow).partition("\n")
        return within + first + beside + newline + rest

    def _new_lines(self, place: Place, value: Any, indent: str) -> str:
        """Whole lines for an entry that was not here."""
        if place not in self._sources:
            return f"{indent}{self._dump_entry(place, value, indent)}\n"
        above, entry, old = self._sources[place]
        old_indent = self._indent(entry)
        text = f"{above}{old_indent}{self._edit_entry(entry, old, place, value, old_indent)}\n"
        return re.sub(rf"^(?=.) {{0,{len(old_indent)}}}", indent, text, flags=re.MULTILINE)

    def _dump_entry(self, place: Place, value: Any, indent: str, flow: bool = False) -> str:
        key = place[-1]
        if place in self._parents_of_moves:
            lines = [self._new_lines((*place, name), item, f"{indent}  ") for name, item in _keyed(value)]
            inner = "".join(lines)[:-1]
            return f"{key}:\n{inner}" if isinstance(key, str) else f"- {inner.lstrip(' ')}"
        text = dump_value(
            {key: value} if isinstance(key, str) else [value], flow=flow, blocks=not self._plain
        )
        if flow:
            text = ("" if isinstance(key, str) else "- ") + _inside_brackets(text)
        first, *rest = text.removesuffix("\n").split("\n")
        return "\n".join([first, *(line and indent + line for line in rest)])


def _keyed(collection: Object | list[Any]) -> list[tuple[Key, Any]]:
    if isinstance(collection, dict):
        return list(collection.items())
    return list(enumerate(collection))


def _inside_brackets(flow_line: str) -> str:
    return flow_line.removesuffix("\n")[1:-1]


def _pair_keys(old: Object, new: Object) -> list[Pair]:
    """An added key takes the place of a removed one: best one of the same value, since that is a rename."""
    removed = [key for key in old if key not in new]
    removed_by_value = {canonical(old[key]): key for key in reversed(removed)}
    replacements: dict[str, str] = {}
    added = []
    for key in new:
        if key in old:
            continue
        value = canonical(new[key])
        if value in removed_by_value:
            replacements[removed_by_value.pop(value)] = key
        else:
            added.append(key)
    vacant = [key for key in removed if key not in replacements]
    replacements.update(zip(vacant, added, strict=False))
    pairs: list[Pair] = [(key, key if key in new else replacements.get(key)) for key in old]
    return pairs + [(None, key) for key in added[len(vacant) :]]


def _pair_items(old: list[Any], new: list[Any]) -> list[Pair]:
    matcher = SequenceMatcher(None, [canonical(item) for item in old], [canonical(item) for item in new])
    return [
        pair
        for _, start, end, new_start, new_end in matcher.get_opcodes()
        for pair in zip_longest(range(start, end), range(new_start, new_end))
    ]
