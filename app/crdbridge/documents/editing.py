"""Putting new values into a file's documents, so that only the entries that changed are written anew.

ruamel.yaml's round trip drops the comments that follow a removed key, and indents the rest its own way.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

import yaml

from crdbridge.documents.parsing import Outline, Unreadable, parse
from crdbridge.documents.reading import Document
from crdbridge.documents.writing import dump_value, one_line
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, Place, canonical, same

Moves = Mapping[Place, Place | None]
"""For a place in the new value, the place in the old one whose text and comments it takes, if any."""
_Key = str | int
_Pair = tuple[_Key | None, _Key | None]
"""An old entry, and the new one that is written in its position. Either may be None."""

_NEWLINE = re.compile(r"\r\n?|\n")
_COMMENT = re.compile(r"#.*")


def edited(documents: Sequence[Document], values: Sequence[Object], moves: Sequence[Moves] = ()) -> str:
    """`documents` are all those of one file, from `read_documents`, with their values unchanged."""
    content = documents[0].text.content
    newline = match[0] if (match := _NEWLINE.search(content)) else "\n"
    parts = []
    done = 0
    for document, value, moved in zip(documents, values, moves or [{}] * len(values), strict=True):
        if same(document.value, value):
            continue
        start, end = document.parsed.span
        before = content[done:start].rstrip(" ")
        if not before.endswith("---"):
            start = done + len(before)  # The first key's indent is the document's.
        body = _NEWLINE.sub("\n", content[start:end])
        body = (
            _edited_json(body, document.value, value) if _is_json(body) else _edited_yaml(body, value, moved)
        )
        if before.endswith("---") and not body.startswith("{"):
            body = "\n" + body
        parts += [content[done:start], body.replace("\n", newline)]
        done = end
    result = "".join(parts) + content[done:]
    if not _reads_as(result, list(values)):
        raise CrdbridgeError(f"{documents[0].where()}: cannot be edited without changing its meaning")
    return result


def commented_places(document: Document) -> set[Place]:
    """The entries that have a comment on them or inside them."""
    start, end = document.parsed.span
    content = document.text.content
    if "#" not in content[start:end] or _is_json(content[start:end]):
        return set()
    indent = " " * (start - content.rfind("\n", 0, start) - 1)
    layout = _Layout(indent + _NEWLINE.sub("\n", content[start:end]))
    return {place for place, entry in layout.entries.items() if layout.is_commented(entry)}


def _edited_yaml(body: str, value: Object, moves: Moves) -> str:
    """A splice may be wrong, as where an alias's anchor changed, so each is read back."""
    layout = _Layout(body)
    comments = layout.comments(0, len(body))
    if layout.root.entries and value:
        for plain in (False, True):
            spliced = _Splicer(layout, moves, plain=plain).document(value)
            if _reads_as(spliced, [value]) and all(comment in spliced for comment in set(comments)):
                return spliced
    return _as_lines(comments, "") + dump_value(value, flow=layout.root.outline.flow)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _edited_json(body: str, old: Object, new: Object) -> str:
    """In the style of `body`."""
    core = body.strip()
    indent = re.search(r"\n([ \t]*)", core)
    text = json.dumps(
        _in_old_key_order(old, new),
        indent=indent[1] if indent else None,
        separators=None if indent or '": ' in core else (",", ":"),
        ensure_ascii=core.isascii() and "\\u" in core,
    )
    return body.replace(core, text)


def _in_old_key_order(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _in_old_key_order(old.get(key), new[key]) for key in {**old, **new} if key in new}
    if isinstance(old, list) and isinstance(new, list):
        return [*map(_in_old_key_order, old, new), *new[len(old) :]]
    return new


def _reads_as(text: str, values: list[Object]) -> bool:
    with suppress(Unreadable):
        return same([parsed.value for parsed in parse(text)], values)
    return False


@dataclass(eq=False)
class _Entry:
    """`key: value` or `- value`, with the comments that belong to it."""

    outline: Outline
    place: Place
    start: int
    """Of its key or its dash."""
    end: int
    """Of its last line, without the line break. That includes comments below it that are indented further."""
    indent: str
    in_flow: bool = False
    """Whether its parent is written in brackets or braces."""
    gap: str = ""
    """The lines between it and the entry before it, up to the last blank one. They stay if it moves."""
    above: str = ""
    """The comments directly above it."""
    entries: dict[_Key, "_Entry"] = field(default_factory=dict)
    """Brackets or braces with no comment in them have none, and are edited as a whole."""


class _Layout:
    """Where the entries and comments of one YAML document are, in text that `parse` has accepted."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._dashes: list[int] = []
        self._comments: list[tuple[int, str]] = []
        end = 0
        for token in yaml.scan(text, yaml.CBaseLoader):
            start = token.start_mark.index
            # A block scalar's token includes the comment on its first line.
            gap_end = self.line_end(start + 1) if getattr(token, "style", "") in ("|", ">") else start
            self._comments += [(match.start(), match[0]) for match in _COMMENT.finditer(text, end, gap_end)]
            end = max(end, token.end_mark.index)
            if isinstance(token, yaml.BlockEntryToken):
                self._dashes.append(start)
        outline = parse(text)[0].outline()
        self.root = _Entry(outline, (), outline.start, self.line_end(outline.end - 1), "")
        self.entries: dict[Place, _Entry] = {}
        self._add_entries(self.root)

    def _add_entries(self, parent: _Entry) -> None:
        flow, written = parent.outline.flow, parent.outline.entries
        if flow and not self.comments(parent.start, parent.outline.end):
            return
        done = parent.start
        for outline, following in zip_longest(written, written[1:]):
            start, end = outline.start, self.line_end(outline.end - 1)
            if isinstance(outline.name, int) and not flow:
                start = self._dashes[bisect_left(self._dashes, start) - 1]
            line_start = self.text.rfind("\n", 0, start) + 1
            indent = " " * (start - line_start)
            if flow:
                end = min(end, following.start if following else parent.end)
            elif below := re.compile(rf"(\s*\n{indent} +#.*)+").match(self.text, end):
                end = below.end()
            entry = _Entry(outline, (*parent.place, outline.name), start, end, indent, flow)
            for line in self.text[self.line_end(done) + 1 : line_start].split("\n")[:-1]:
                if comment := _COMMENT.search(line):
                    entry.above += f"{line if line.lstrip().startswith('#') else indent + comment[0]}\n"
                elif not line.strip():
                    entry.gap, entry.above = f"{entry.gap}{entry.above}{line}\n", ""
            parent.entries[outline.name] = self.entries[entry.place] = entry
            self._add_entries(entry)
            done = end

    def line_end(self, index: int) -> int:
        end = self.text.find("\n", index)
        return len(self.text) if end < 0 else end

    def comments(self, start: int, end: int) -> list[str]:
        first, last = (bisect_left(self._comments, (index, "")) for index in (start, end))
        return [comment for _, comment in self._comments[first:last]]

    def is_commented(self, entry: _Entry) -> bool:
        return bool(entry.above or self.comments(entry.start, entry.end))

    def head_end(self, entry: _Entry) -> int:
        """Of its first line, or of the part before its first entry if that is on the same line."""
        return min(
            [self.line_end(entry.start), entry.end, *(child.start for child in entry.entries.values())]
        )

    def tail_start(self, entry: _Entry) -> int:
        """Of what follows both its first line and its entries."""
        return max([self.head_end(entry), *(child.end for child in entry.entries.values())])


class _Splicer:
    """Writes a new value with the text of the old entries. Its methods give whole lines."""

    def __init__(self, layout: _Layout, moves: Moves, *, plain: bool) -> None:
        """With `plain`, aliases are written out and no block scalar is added: uglier, but safer."""
        self._layout, self._text, self._plain = layout, layout.text, plain
        self._sources = {to: layout.entries.get(source or ()) for to, source in moves.items()}
        self._moved = set(self._sources.values())
        places = [place for to, entry in self._sources.items() if entry for place in (to, entry.place)]
        self._parents_of_moves = {place[:depth] for place in places for depth in range(len(place))}

    def document(self, value: Object) -> str:
        layout, root = self._layout, self._layout.root
        first = next(iter(root.entries.values()))
        if root.outline.flow:
            before = _as_lines(layout.comments(0, layout.head_end(root)), "")
            after = _as_lines(layout.comments(layout.tail_start(root), len(self._text)), "")
            return before + self._collection(root, (), value, "") + after
        lines = self._collection(root, (), value, first.indent)
        return lines.removesuffix("\n") + self._text[layout.tail_start(root) :]

    def _collection(self, parent: _Entry | None, place: Place, new: Any, indent: str) -> str:
        old = parent.entries if parent else {}
        lines = []
        for old_key, new_key in self._pairs(parent, place, new):
            here = None if old_key is None else old[old_key]
            source = None
            if new_key is not None and (*place, new_key) in self._sources:
                source = self._sources[*place, new_key]
            elif here and new_key is not None and here not in self._moved:
                is_same_field = old_key == new_key or isinstance(old_key, int)
                source = here if is_same_field or not self._layout.is_commented(here) else None
            if here:
                lines.append(here.gap)
            if here and here is not source:
                lines.append(self._left_behind(here, indent))
            if new_key is not None:
                lines.append(self._entry(source, (*place, new_key), new[new_key], indent))
        return "".join(lines)

    def _pairs(self, parent: _Entry | None, place: Place, new: Any) -> list[_Pair]:
        old = parent.entries if parent else {}
        if not parent or not old or type(parent.outline.value) is not type(new):
            keys = new if isinstance(new, dict) else range(len(new))
            return [*((key, None) for key in old), *((None, key) for key in keys)]
        if isinstance(new, list):
            return _pair_items(parent.outline.value, new)
        # An added key takes the position of a removed one: best its source, or one of the same value.
        removed = [key for key in old if key not in new]
        by_value = {canonical(old[key].outline.value): key for key in reversed(removed)}
        by_entry = {old[key]: key for key in removed if old[key] in self._moved}
        replacements: dict[_Key, _Key] = {}
        added = []
        for key in (key for key in new if key not in old):
            source = self._sources.get((*place, key))
            position = by_entry.get(source) if source else by_value.get(canonical(new[key]))
            if position is None or replacements.setdefault(position, key) != key:
                added.append(key)
        vacant = [key for key in removed if key not in replacements]
        replacements.update(zip(vacant, added, strict=False))
        pairs: list[_Pair] = [(key, key if key in new else replacements.get(key)) for key in old]
        return pairs + [(None, key) for key in added[len(vacant) :]]

    def _left_behind(self, entry: _Entry, indent: str) -> str:
        """The comments of an entry that is gone. They name it, or they would seem to be about the next."""
        if entry in self._moved:
            return ""
        layout = self._layout
        comments = _COMMENT.findall(entry.above) + layout.comments(entry.start, layout.head_end(entry))
        comments += layout.comments(layout.tail_start(entry), entry.end)
        if comments:
            comments[-1] += f" (was on {render(entry.place)})"
        return _as_lines(comments, indent) + self._left_inside(entry, indent)

    def _left_inside(self, entry: _Entry, indent: str) -> str:
        return "".join(
            _as_lines(_COMMENT.findall(child.gap), indent) + self._left_behind(child, indent)
            for child in entry.entries.values()
        )

    def _entry(self, source: _Entry | None, place: Place, value: Any, indent: str) -> str:
        if source is None:
            return self._written_anew(None, place, value, indent)
        text = self._kept(source, place, value) or self._written_anew(source, place, value, source.indent)
        if indent == source.indent:
            return source.above + text
        return re.sub(rf"^(?=.) {{0,{len(source.indent)}}}", indent, source.above + text, flags=re.MULTILINE)

    def _kept(self, source: _Entry, place: Place, value: Any) -> str | None:
        """With as much of the source's own text as the value allows. None if that is nothing."""
        key, old_key, old = place[-1], source.place[-1], source.outline
        if source.in_flow or type(key) is not type(old_key):
            return None
        start, name = source.start, source.indent
        if isinstance(key, str) and key != old_key:
            start, name = old.key_end, name + one_line([key])[1:-1]
        is_reshaped = source.entries and self._parents_of_moves & {place, source.place}
        if same(old.value, value) and not is_reshaped and not (self._plain and old.aliased):
            return f"{name}{self._text[start : source.end]}\n"
        if old.flow or not source.entries or not value or type(old.value) is not type(value):
            return None
        first = next(iter(source.entries.values()))
        head = self._text[start : self._layout.head_end(source)]
        lines = self._collection(source, place, value, first.indent)
        lines = lines.lstrip(" \n") if self._layout.head_end(source) == first.start else "\n" + lines
        return f"{name}{head}{lines[:-1]}{self._text[self._layout.tail_start(source) : source.end]}\n"

    def _written_anew(self, source: _Entry | None, place: Place, value: Any, indent: str) -> str:
        layout, key = self._layout, place[-1]
        beside = below = ""
        if source:
            beside = "".join(f"  {each}" for each in layout.comments(source.start, layout.head_end(source)))
            below = _as_lines(layout.comments(layout.tail_start(source), source.end), indent)
        label = f"{one_line([key])[1:-1]}:" if isinstance(key, str) else "-"
        has_old_text = place in self._parents_of_moves or (source and source.entries)
        if has_old_text and value and isinstance(value, dict | list):
            lines = self._collection(source, place, value, f"{indent}  ")
            lines = f" {lines.lstrip()}" if label == "-" and not beside else f"{beside}\n{lines}"
            return below + indent + label + lines
        if source and source.outline.flow and source.outline.entries:
            text = f"{label} {one_line([value])[1:-1]}"
        else:
            text = dump_value({key: value} if isinstance(key, str) else [value], blocks=not self._plain)
        first, *rest = text.removesuffix("\n").split("\n")
        inside = self._left_inside(source, indent) if source else ""
        return inside + below + _as_lines([first + beside, *rest], indent)


def _as_lines(lines: list[str], indent: str) -> str:
    return "".join(f"{line and indent + line}\n" for line in lines)


def _pair_items(old: list[Any], new: list[Any]) -> list[_Pair]:
    matcher = SequenceMatcher(None, [canonical(item) for item in old], [canonical(item) for item in new])
    return [
        pair
        for _, start, end, new_start, new_end in matcher.get_opcodes()
        for pair in zip_longest(range(start, end), range(new_start, new_end))
    ]
