"""Where the entries and comments of one YAML document are in its text."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import yaml

from crdbridge.documents import parsing as scalars

_COMMENT = re.compile(r"#.*")


@dataclass
class Entry:
    """`key: value` or `- value`. Only a block collection with no merge has `entries` of its own."""

    start: int
    end: int
    key: str = ""
    key_end: int = 0
    flow: bool = False
    """Whether the value is written in brackets or braces."""
    aliased: bool = False
    """Whether it has an alias (`*name`) anywhere in it."""
    entries: list["Entry"] = field(default_factory=list)


class Layout:
    """For text that `parse` has accepted."""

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
        self._events: Any = yaml.parse(text, yaml.CBaseLoader)
        self.root = self._entry(next(event for event in self._events if isinstance(event, yaml.NodeEvent)))

    def _entry(self, event: Any) -> Entry:
        start, end = event.start_mark.index, event.end_mark.index
        if not isinstance(event, yaml.CollectionStartEvent):
            end = start + len(self.text[start:end].removesuffix("\n"))
            return Entry(start, end, aliased=isinstance(event, yaml.AliasEvent))
        entries = []
        while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
            entry = self._entry(child)
            if isinstance(event, yaml.MappingStartEvent):
                key, entry = entry, self._entry(next(self._events))
                entry.start = key.start
                entry.key_end = key.end
                entry.key = _key(child)
                entry.aliased |= key.aliased
            elif not event.flow_style:
                entry.start = self._dashes[bisect_left(self._dashes, entry.start) - 1]
            entries.append(entry)
        flow = bool(event.flow_style)
        closing: Any = child.end_mark
        edited_as_a_whole = flow or any(entry.key == "<<" for entry in entries)
        return Entry(
            start,
            closing.index if flow else entries[-1].end,
            flow=flow and bool(entries),
            aliased=any(entry.aliased for entry in entries),
            entries=[] if edited_as_a_whole else entries,
        )

    def line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def line_end(self, index: int) -> int:
        end = self.text.find("\n", index)
        return len(self.text) if end < 0 else end

    def comments(self, start: int, end: int) -> list[str]:
        first, last = (bisect_left(self._comments, (index, "")) for index in (start, end))
        return [comment for _, comment in self._comments[first:last]]


def _key(event: Any) -> str:
    if not isinstance(event, yaml.ScalarEvent):
        return "<<"  # An alias: like a merge, it names keys that are written elsewhere.
    if event.tag:
        return scalars.key_text(scalars.tagged(event.value, event.tag))
    return scalars.key_text(event.value if event.style else scalars.plain(event.value))
