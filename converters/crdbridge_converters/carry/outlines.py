"""Format 3: a keyless list as it was when its items' values were carried. docs/formats.md describes it."""

from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec

from crdbridge_converters.carry.annotations import take_prefixed
from crdbridge_converters.carry.entry import PREFIX, Entry, EntryPath, digest
from crdbridge_converters.carry.items import content_of
from crdbridge_converters.carry.matching import Item, Leaf
from crdbridge_converters.schema.paths import Path, generic, walk
from crdbridge_converters.values import Object, canonical, too_deep

FORMAT = 3
OUTLINE = f"{PREFIX}items-"
_CONTENT, _NAME, _VALUE = 16, 2, 6
"""The lengths of the digests."""


class Outline(msgspec.Struct, omit_defaults=True):
    format: int
    kind: str
    version: str
    path: EntryPath
    """Empty in the one that stands for all of a version's outlines, where they did not fit."""
    items: list[str]
    entries: set[str] = set()
    """Where items are known by position: digests of the entries that count them as this outline does."""

    @property
    def contents(self) -> list[str]:
        return [row[:_CONTENT] for row in self.items]

    def read_items(self) -> list[Item]:
        step = _NAME + _VALUE
        found = []
        for row in self.items:
            starts = range(_CONTENT, len(row), step)
            leaves = frozenset(Leaf(row[at : at + _NAME], row[at + _NAME : at + step]) for at in starts)
            found.append(Item(row[:_CONTENT], leaves))
        return found


class Outlines:
    """Those that travel with one object."""

    def __init__(self, kind: str, outlines: Collection[Outline] = ()) -> None:
        self._kind = kind
        self._by_key = {_key(each.version, each.path): each for each in outlines} if outlines else {}

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def take_from(self, metadata: Object) -> bool:
        """True if it has any."""
        for key, text in take_prefixed(metadata, "annotations", OUTLINE):
            with suppress(msgspec.DecodeError, RecursionError, TypeError, UnicodeError):
                outline = _decode(text)
                if (outline.format, outline.kind) == (FORMAT, self._kind) and not too_deep(outline.path):
                    self._by_key[key] = outline
        return bool(self._by_key)

    def get(self, version: str, path: EntryPath) -> Outline | None:
        return self._by_key.get(_key(version, path)) if self._by_key else None

    def versions(self) -> set[str]:
        return {outline.version for outline in self._by_key.values()}

    def take(self, version: str) -> "Outlines":
        if not self._by_key:
            return Outlines(self._kind)
        keys = [key for key, outline in self._by_key.items() if outline.version == version]
        return Outlines(self._kind, [self._by_key.pop(key) for key in keys])

    def copy(self) -> "Outlines":
        return Outlines(self._kind, self._by_key.values())

    def add(self, version: str, path: EntryPath, items: list[Any], by_position: Iterable[Entry]) -> None:
        """`by_position` are the entries that name these items by their positions."""
        key = _key(version, path)
        if key not in self._by_key:
            rows = [content_of(item) + "".join(sorted(map("".join, leaves_of(item)))) for item in items]
            self._by_key[key] = Outline(FORMAT, self._kind, version, path, rows)
        self._by_key[key].entries.update(map(entry_digest, by_position))

    def choices(self, entries: Callable[[], list[Entry]]) -> Iterator[dict[str, str]]:
        """The annotations for the lists that still have entries: first whole, then one for each version."""
        fields = {(entry.version, *entry.field) for entry in entries()}
        parents = {field[: length + 1] for field in fields for length in range(len(field))}
        outlines = [each for each in self._by_key.values() if (each.version, *generic(each.path)) in parents]
        if not outlines:
            return
        yield _annotations(outlines)
        stand_ins = {each.version: Outline(FORMAT, self._kind, each.version, (), []) for each in outlines}
        for each in outlines:
            if not each.path:
                stand_ins[each.version] = each
            elif each.entries:
                stand_ins[each.version].entries.add(list_digest(each.contents))
        yield _annotations(stand_ins.values())


_encode = msgspec.json.Encoder(order="deterministic").encode
_decode = msgspec.json.Decoder(Outline).decode


def leaves_of(item: Any) -> frozenset[Leaf]:
    return frozenset(
        Leaf(name_digest(generic(place)), _short(value, _VALUE))
        for place, value in walk(item)
        if value is not None and type(value) not in (dict, list)
    )


@lru_cache(1024)
def name_digest(path: Path) -> str:
    return _short([step for step in path if isinstance(step, str)], _NAME)


def entry_digest(entry: Entry) -> str:
    return _short([list(entry.path), entry.value if entry.op == "set" else None], _VALUE)


def list_digest(contents: list[str]) -> str:
    return _short(contents, _VALUE)


def _short(value: Any, length: int) -> str:
    return b64encode(sha256(canonical(value)).digest())[:length].decode()


def _key(version: str, path: EntryPath) -> str:
    return OUTLINE + digest([version, list(path)], 20)


def _annotations(outlines: Iterable[Outline]) -> dict[str, str]:
    return dict(sorted((_key(each.version, each.path), _encode(each).decode()) for each in outlines))
