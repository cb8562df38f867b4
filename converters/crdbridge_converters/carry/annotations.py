"""An object's carry annotations: taken off before it is converted, and put on the result.

To work out what an apply removes, the apiserver converts the whole object and the part that is to stay. It
drops the annotations of the first whose keys the second lacks, and converts the rest back. So only keys can
show what is to go, and a table needs annotations beside it that have no value: markers and checksums.
"""

from collections import defaultdict
from typing import Any

from crdbridge_converters.carry import compact
from crdbridge_converters.carry.entry import (
    GIVEN_UP,
    MARKER,
    PREFIX,
    TABLE,
    Entry,
    digest,
    is_from_later_release,
    read,
    read_table,
)
from crdbridge_converters.carry.managers import FEW_FIELDS, Managers
from crdbridge_converters.metadata import ANNOTATIONS_LIMIT, size_of
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, decode

NEWEST_FORMAT = 3
"""Formats 1 and 2, with further annotations that 0.1.0 does not write."""
_LIMIT_WITH_MARKERS = ANNOTATIONS_LIMIT - 16 * 1024
"""Markers leave room for a client to add annotations."""
_CHECKED = '{"format":3,'
"""Begins a table that has checksums. Its own "format" follows, which is the one that 0.1.0 reads."""
HAS_CHECKSUMS = f"{PREFIX}checksums"
_BUCKETS = 128


class Carried:
    """The entries that travel with one object, by annotation."""

    def __init__(self, kind: str, newest_format: int, managers: Managers | None = None) -> None:
        """`kind` is as `Widget.example.com`. `newest_format` is the newest that every replica reads.

        Only an object in a cluster has `managers`.
        """
        self.managers = managers if newest_format >= NEWEST_FORMAT else None
        self._kind, self._newest_format = kind, newest_format
        self._by_key: dict[str, tuple[Entry | None, str]] = {}
        """With its text. An annotation of a later release has no entry, and is passed on."""
        self._from_table: dict[str, Entry] = {}
        self.lacks_table = False
        """Markers came without their table, or a table without its checksums.

        An apply does that when it removes carried values, and the annotations cannot say which.
        """

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def take_from(self, metadata: Object) -> int:
        """Returns how many annotations were dropped, as garbage or as another kind's."""
        taken = dict(take_prefixed(metadata, "annotations", PREFIX))
        if not taken:
            return 0
        table = read_table(taken, self._kind)
        if table is not None:
            if taken.pop(TABLE).startswith(_CHECKED):
                table = self._checked(table, taken)
            self._from_table = table
            for key, row in table.items():
                self.add(row, key)
        dropped = 0
        for key, text in taken.items():
            if text == MARKER:
                self.lacks_table |= table is None and taken.get(TABLE, MARKER) == MARKER
                continue
            entry = read(key, text, self._kind)
            if entry or is_from_later_release(text):
                self._by_key[key] = (entry, text)
            else:
                dropped += 1
        return dropped

    def _checked(self, table: dict[str, Entry], taken: dict[str, str]) -> dict[str, Entry]:
        """Without the buckets that an apply has emptied."""
        if HAS_CHECKSUMS not in taken:
            self.lacks_table = True
            return table
        buckets = [keys for name, keys in _buckets(table).items() if name in taken]
        self.lacks_table = any(_checksum(keys) not in taken for keys in buckets)
        return {key: table[key] for keys in buckets for key in keys}

    def drop_given_up(self, status: Any) -> None:
        keys = status.pop(GIVEN_UP, None) if type(status) is dict else None
        if type(keys) is list:
            for key, entry in self._entries_by_key().items():
                if entry.path[0] == "status" and key in keys:
                    del self._by_key[key]

    def came_in_table(self, entry: Entry) -> bool:
        """A replica that cannot read tables may have stored one at its own version. That is not stale."""
        return bool(self._from_table) and self._from_table.get(entry.key) is entry

    def entries(self) -> list[Entry]:
        return [entry for entry, _ in self._by_key.values() if entry]

    def take(self, version: str) -> list[Entry]:
        keys = sorted(key for key, (entry, _) in self._by_key.items() if entry and entry.version == version)
        return [entry for key in keys if (entry := self._by_key.pop(key)[0])]

    def add(self, entry: Entry, key: str | None = None) -> None:
        """`key` is the entry's, where it is already known."""
        self._by_key[key or entry.key] = (entry, entry.text(self._kind))

    def add_unless_replaced(self, entry: Entry) -> None:
        if entry.key not in self._by_key:
            self.add(entry)

    def copy(self) -> "Carried":
        copy = Carried(self._kind, self._newest_format, self.managers)
        copy._by_key = dict(self._by_key)
        copy._from_table, copy.lacks_table = self._from_table, self.lacks_table
        return copy

    def added_to(self, annotations: dict[str, str]) -> dict[str, str]:
        """The object's other annotations, with carry's. They may be too large even so."""
        one_a_leaf = annotations | {key: self._by_key[key][1] for key in sorted(self._by_key)}
        if self._by_key and self.managers and self.managers.may_own_many_fields:
            # This may be what an apply keeps of an object with a table, which then stays by this key.
            one_a_leaf.setdefault(TABLE, compact.empty(self._kind))
        # A replica that cannot read tables is no worse off with one that the object had already.
        may_compact = self._newest_format >= compact.FORMAT or bool(self._from_table)
        if size_of(one_a_leaf) <= ANNOTATIONS_LIMIT or not may_compact or TABLE in self._by_key:
            return one_a_leaf
        return self._compacted(one_a_leaf) or one_a_leaf

    def markers_beside(self, annotations: dict[str, str]) -> dict[str, str]:
        """For an object that is not carried whole. An apply that keeps some of its values is then refused."""
        if not self.managers or not self._by_key:
            return {}
        keys = [TABLE, *_in_order_of_marking(self._entries_by_key())[: FEW_FIELDS + 1]]
        return dict.fromkeys(keys[: _room_for_markers(annotations, ANNOTATIONS_LIMIT)], MARKER)

    def _entries_by_key(self) -> dict[str, Entry]:
        return {key: entry for key, (entry, _) in self._by_key.items() if entry}

    def _compacted(self, one_a_leaf: dict[str, str]) -> dict[str, str] | None:
        entries = self._entries_by_key()
        tables = compact.pack((decode(one_a_leaf[key]) for key in entries), self._kind)
        if not entries or tables is None:
            return None
        marked, unmarked = tables
        others = {key: text for key, text in one_a_leaf.items() if key not in entries}
        keys = _in_order_of_marking(entries)
        if _room_for_markers(others | {TABLE: unmarked}) >= len(keys):
            return others | {TABLE: marked} | dict.fromkeys(keys, MARKER)
        others[TABLE] = unmarked
        if self._newest_format >= NEWEST_FORMAT:
            buckets = _buckets(entries)
            others[TABLE] = _CHECKED + unmarked.removeprefix("{")
            others |= dict.fromkeys([HAS_CHECKSUMS, *buckets, *map(_checksum, buckets.values())], MARKER)
        # Where only some markers fit, they still show that an apply has removed the table.
        room = _room_for_markers(others)
        if self.managers and not self.managers.may_own_many_fields:
            # The part that is to stay will have no empty table, so one of its values must have a marker.
            room = max(room, self.managers.owned_fields + 1)
        return others | dict.fromkeys(keys[:room], MARKER)


def _in_order_of_marking(entries: dict[str, Entry]) -> list[str]:
    """An apply removes a keyless list whole, so what its items carry comes last."""
    return sorted(entries, key=lambda key: (entries[key].in_keyless_list, len(entries[key].path), key))


def _room_for_markers(annotations: dict[str, str], limit: int = _LIMIT_WITH_MARKERS) -> int:
    return max(0, limit - size_of(annotations)) // len(_checksum([]) + MARKER)


def _buckets(entries: dict[str, Entry]) -> dict[str, list[str]]:
    """The entries' keys, by the annotation that says that their bucket has any.

    A field has one bucket. The part that is to stay lacks a field that nobody owns, such as a default,
    and that must not spoil the checksum of another.
    """
    by_field = defaultdict(list)
    for key, entry in entries.items():
        by_field[entry.field].append(key)
    buckets: defaultdict[str, list[str]] = defaultdict(list)
    for field, keys in by_field.items():
        buckets[f"{PREFIX}bucket-{int(digest(render(field), 8), 16) % _BUCKETS}"] += keys
    return buckets


def _checksum(keys: list[str]) -> str:
    return PREFIX + digest(sorted(keys), 20)


def take_prefixed(metadata: Object, part: str, prefix: str) -> list[tuple[str, Any]]:
    """Remove the labels or annotations whose keys begin so."""
    entries = metadata.get(part)
    if type(entries) is not dict or prefix not in "".join(entries):
        return []
    taken = [(key, entries.pop(key)) for key in [key for key in entries if key.startswith(prefix)]]
    if taken and not entries:
        del metadata[part]
    return taken
