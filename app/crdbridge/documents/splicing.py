"""One YAML document with new values, in which only the entries that changed are written anew.

ruamel.yaml's round trip drops the comments that follow a removed key, and indents the rest its own way.
"""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from crdbridge.documents.layout import Entry, Layout
from crdbridge.documents.writing import dump_value
from crdbridge_converters.values import Object, Place, canonical, dig, same

Key = str | int
Pair = tuple[Key | None, Key | None]
Moves = Mapping[Place, Place]
"""For a place in the new value, the place in the old one whose text and comments it takes."""


def splices(text: str, old: Object, new: Object, moves: Moves) -> Iterator[str]:
    """Candidates, the closest to the text first. One may be wrong, as where an alias's anchor changed."""
    layout = Layout(text)
    root = layout.root
    for cautious in (False, True) if root.entries else ():
        middle = _Splicer(layout, cautious, old, moves).collection(root, old, new, ())
        yield text[: root.entries[0].start] + middle + text[layout.line_end(root.end) :]
    comments = "".join(f"{comment}\n" for comment in layout.comments(0, len(text)))
    yield comments + dump_value(new, flow=root.flow)


class _Splicer:
    """An entry's text runs from its key or dash to the end of its last line, without the line break."""

    def __init__(self, layout: Layout, cautious: bool, old: Object, moves: Moves) -> None:
        self._layout = layout
        self._text = layout.text
        self._cautious = cautious
        self._sources = {
            to: (*found, dig(old, *source)) for to, source in moves.items() if (found := self._find(source))
        }
        self._moved = {id(entry) for _, entry, _ in self._sources.values()}
        self._receiving = {to[:depth] for to in self._sources for depth in range(len(to))}

    def _find(self, place: Place) -> tuple[str, Entry] | None:
        found: tuple[str, Entry] | None = ("", self._layout.root)
        for step in place:
            found = found and self._entries(found[1], isinstance(step, str)).get(step)
        return found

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
        entries = self._entries(parent, isinstance(old, dict))
        if isinstance(old, dict):
            pairs = _pair_keys({key: old[key] for key in old if id(entries[key][1]) not in self._moved}, new)
        else:
            pairs = _pair_items(old, new)
        lines = []
        for was, now in pairs:
            above, found = entries[was] if was is not None else ("", None)
            if found and now is not None and (*place, now) not in self._sources:
                lines.append(
                    f"{above}{indent}{self._entry(found, old[was], (*place, now), new[now], indent)}\n"
                )
                continue
            if found:
                kept = layout.comments(found.start, layout.line_end(found.end))
                lines.append(above + "".join(f"{indent}{comment}\n" for comment in kept))
            if now is not None:
                lines.append(self._lines((*place, now), new[now], indent))
        return "".join(lines).removeprefix(indent).removesuffix("\n")

    def _entry(self, entry: Entry, old: Any, place: Place, new: Any, indent: str) -> str:
        layout, key = self._layout, place[-1]
        start, end, name = entry.start, layout.line_end(entry.end), ""
        if isinstance(key, str) and key != entry.key:
            start, name = entry.key_end, dump_value([key], flow=True, blocks=False)[1:-2]
        if same(old, new) and not (self._cautious and entry.aliased):
            return name + self._text[start:end]
        if entry.entries and new and type(old) is type(new):
            return name + self._text[start : entry.entries[0].start] + self.collection(entry, old, new, place)
        first_end = layout.line_end(entry.start)
        beside = "".join(f"  {comment}" for comment in layout.comments(entry.start, first_end))
        within = "".join(f"{comment}\n{indent}" for comment in layout.comments(first_end, end))
        first, newline, rest = self._fresh(place, new, indent, entry.flow).partition("\n")
        return within + first + beside + newline + rest

    def _lines(self, place: Place, value: Any, indent: str) -> str:
        """Whole lines for an entry that was not here."""
        if place not in self._sources:
            return f"{indent}{self._fresh(place, value, indent)}\n"
        above, entry, old = self._sources[place]
        was = self._indent(entry)
        text = f"{above}{was}{self._entry(entry, old, place, value, was)}\n"
        return re.sub(rf"^(?=.) {{0,{len(was)}}}", indent, text, flags=re.MULTILINE)

    def _fresh(self, place: Place, value: Any, indent: str, flow: bool = False) -> str:
        key = place[-1]
        if place in self._receiving:
            items = value.items() if isinstance(value, dict) else enumerate(value)
            inner = "".join(self._lines((*place, name), item, f"{indent}  ") for name, item in items)[:-1]
            return f"{key}:\n{inner}" if isinstance(key, str) else f"- {inner.lstrip(' ')}"
        text = dump_value(
            {key: value} if isinstance(key, str) else [value], flow=flow, blocks=not self._cautious
        )
        if flow:
            text = ("" if isinstance(key, str) else "- ") + text[1:-2]
        first, *rest = text.removesuffix("\n").split("\n")
        return "\n".join([first, *(line and indent + line for line in rest)])


def _pair_keys(old: Object, new: Object) -> list[Pair]:
    """A new key takes the place of one that left: best that of the same value, since that is a rename."""
    left = [key for key in old if key not in new]
    came = [key for key in new if key not in old]
    by_value = {canonical(old[key]): key for key in reversed(left)}
    heirs = {by_value.pop(value): key for key in came if (value := canonical(new[key])) in by_value}
    placed = set(heirs.values())
    came = [key for key in came if key not in placed]
    left = [key for key in left if key not in heirs]
    heirs.update(zip(left, came, strict=False))
    return [
        *((key, key if key in new else heirs.get(key)) for key in old),
        *((None, k) for k in came[len(left) :]),
    ]


def _pair_items(old: list[Any], new: list[Any]) -> list[Pair]:
    matcher = SequenceMatcher(None, [canonical(item) for item in old], [canonical(item) for item in new])
    return [
        pair
        for _, start, end, new_start, new_end in matcher.get_opcodes()
        for pair in zip_longest(range(start, end), range(new_start, new_end))
    ]
