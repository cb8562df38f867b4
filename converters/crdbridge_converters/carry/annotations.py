"""An object's carry annotations: taken off before it is converted, and put on the result."""

from typing import Any

from crdbridge_converters.carry.entry import PREFIX, Entry, is_from_later_release, read
from crdbridge_converters.values import Object

NEWEST_FORMAT = 2


class Carried:
    """The entries that travel with one object, by annotation."""

    def __init__(self, kind: str, newest_format: int) -> None:
        """`kind` is as `Widget.example.com`. `newest_format` is the newest that every replica reads."""
        self._kind, self._newest_format = kind, newest_format
        self._by_key: dict[str, tuple[Entry | None, str]] = {}
        """With its text. An annotation of a later release has no entry, and is passed on."""

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def take_from(self, metadata: Object) -> int:
        """Returns how many annotations were dropped, as garbage or as another kind's."""
        dropped = 0
        for key, text in take_prefixed(metadata, "annotations", PREFIX):
            entry = read(key, text, self._kind)
            if entry or is_from_later_release(text):
                self._by_key[key] = (entry, text)
            else:
                dropped += 1
        return dropped

    def entries(self) -> list[Entry]:
        return [entry for entry, _ in self._by_key.values() if entry]

    def take(self, version: str) -> list[Entry]:
        keys = sorted(key for key, (entry, _) in self._by_key.items() if entry and entry.version == version)
        return [entry for key in keys if (entry := self._by_key.pop(key)[0])]

    def add(self, entry: Entry, key: str | None = None) -> None:
        """`key` is the entry's, where it is already known."""
        # While replicas of commit 7b7e960 answer too, all must give the same bytes.
        kind = self._kind if self._newest_format > 1 else None
        self._by_key[key or entry.key] = (entry, entry.text(kind))

    def add_unless_replaced(self, entry: Entry) -> None:
        if entry.key not in self._by_key:
            self.add(entry)

    def copy(self) -> "Carried":
        copy = Carried(self._kind, self._newest_format)
        copy._by_key = dict(self._by_key)
        return copy

    def added_to(self, annotations: dict[str, str]) -> dict[str, str]:
        """The object's other annotations, with carry's."""
        return annotations | {key: self._by_key[key][1] for key in sorted(self._by_key)}


def take_prefixed(metadata: Object, part: str, prefix: str) -> list[tuple[str, Any]]:
    """Remove the labels or annotations whose keys begin so."""
    entries = metadata.get(part)
    if type(entries) is not dict or prefix not in "".join(entries):
        return []
    taken = [(key, entries.pop(key)) for key in [key for key in entries if key.startswith(prefix)]]
    if taken and not entries:
        del metadata[part]
    return taken
