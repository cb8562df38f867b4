"""The carry annotation, which is stored data: docs/formats.md describes it."""

import re
from enum import Enum, auto
from hashlib import sha256
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from crdbridge_converters.carry import compact
from crdbridge_converters.schema.paths import Path, generic
from crdbridge_converters.values import MAX_DEPTH, Object, canonical, dig, encode, too_deep

PREFIX = "carry.crdbridge/"
INCOMPLETE = f"{PREFIX}incomplete"
GIVEN_UP = "crdbridge: carried values that an apply gave up"
"""An undeclared field of the status, with their annotations' keys.

A write to /status cannot change annotations, so admission tells the conversion on the way to etcd.
"""
FORMAT = 1
TABLE = f"{PREFIX}compact"
"""The annotation that holds the entries in format 2."""
MARKER = '{"format":2}'
"""Stands under the key of an entry that is in the table, since server-side apply removes by key."""

Selector = dict[str, Any] | list[str | int]
"""An item's key fields; or [digest, nth, of] among equal items; or [digest, nth] for one to insert.

An item that is known by its position has [POSITION, index, 0].
"""
POSITION = "position"
EntryPath = tuple[str | Selector, ...]


class Entry(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    format: int
    version: str
    path: EntryPath
    parent: int
    """How much of the path must still exist. The rest is made, or removed once it is empty."""
    value: Any = UNSET
    op: Literal["set", "unset", "order"] = "set"
    homeless: bool = False
    """The other version had no such field, and held the value in no other form."""

    @property
    def key(self) -> str:
        named = [self.version, list(self.path), self.op == "order"]
        return PREFIX + sha256(encode(named) if self.is_plain else canonical(named)).hexdigest()[:20]

    @property
    def is_plain(self) -> bool:
        """Is it outside any list?"""
        return _NAMES_ONLY.issuperset(map(type, self.path))

    @property
    def field(self) -> Path:
        return generic(self.path)

    @property
    def in_keyless_list(self) -> bool:
        return any(isinstance(step, list) and len(step) == 3 and step[0] != POSITION for step in self.path)

    def text(self, kind: str | None = None) -> str:
        """With `kind`, as `Widget.example.com`, no object of another kind will take it."""
        text = _encode(self).decode()
        return f'{_START}"{kind}","version":{text[len(_START) :]}' if kind else text


class _AnyFormat(msgspec.Struct):
    format: int


_encode = msgspec.json.Encoder(order="deterministic").encode
_decode = msgspec.json.Decoder(Entry).decode
# The kind is in a first "version". Every release reads that, and 0.1.0 drops an entry with any other key.
_START = '{"format":1,"version":'
_KIND = re.compile(r'\{"format":1,"version":"([^"]*)","version":')
_NAMES_ONLY = frozenset((str,))
_UNREADABLE = (msgspec.DecodeError, RecursionError, TypeError, UnicodeError)


def digest(value: Any, length: int) -> str:
    return sha256(canonical(value)).hexdigest()[:length]


def read(key: str, text: Any, kind: str) -> Entry | None:
    """None for anything that would not have been written under this key, on an object of this kind."""
    entry = _read_sound(text, kind)
    return entry if entry and entry.key == key else None


def read_table(annotations: dict[str, Any], kind: str) -> dict[str, Entry] | None:
    """The entries that still count, by key. None if there is no table, or any of it is garbage."""
    unpacked = compact.unpack(annotations[TABLE], kind) if TABLE in annotations else None
    if unpacked is None:
        return None
    found = {}
    for row in unpacked.entries:
        entry = _read_sound(encode({"format": FORMAT} | row).decode(), kind)
        if entry is None:
            return None
        key = entry.key
        if not unpacked.marked or annotations.get(key) == MARKER:
            found[key] = entry
    return found


def _read_sound(text: Any, kind: str) -> Entry | None:
    try:
        entry = _decode(text)
    except _UNREADABLE:
        return None
    written_for = _KIND.match(text)
    sound = (
        (written_for is None or written_for[1] == kind)
        and entry.format == FORMAT
        and 0 <= entry.parent <= len(entry.path) <= MAX_DEPTH
        and entry.path
        and (entry.value is UNSET) == (entry.op == "unset")
        and not (
            len(text) > MAX_DEPTH
            and too_deep([list(entry.path), [] if entry.value is UNSET else entry.value])
        )
    )
    return entry if sound else None


def is_from_later_release(text: Any) -> bool:
    try:
        return msgspec.json.decode(text, type=_AnyFormat).format > compact.FORMAT
    except _UNREADABLE:
        return False


def entries_in(obj: Object) -> list[Entry]:
    annotations = dig(obj, "metadata", "annotations")
    if not isinstance(annotations, dict):
        return []
    kind = kind_of(str(obj.get("kind")), str(obj.get("apiVersion")).partition("/")[0])
    found = read_table(annotations, kind) or {}
    for key, text in annotations.items():
        if key.startswith(PREFIX) and (entry := read(key, text, kind)):
            found[key] = entry
    return list(found.values())


def kind_of(kind: str, group: str) -> str:
    return f"{kind}.{group}"


class Reason(Enum):
    """Why a value is carried."""

    ONLY_COPY = auto()
    """The other version has no trace of the value."""
    OTHER_FORM = auto()
    """The other version has the field, but would not give this very value back."""
    ABSENCE = auto()
    """The way back would add something that was not there."""
    ORDER = auto()
    """The way back would put a list's items in another order."""


def reason_for(entry: Entry) -> Reason:
    if entry.op == "unset":
        return Reason.ABSENCE
    if entry.op == "order":
        return Reason.ORDER
    return Reason.ONLY_COPY if entry.homeless else Reason.OTHER_FORM
