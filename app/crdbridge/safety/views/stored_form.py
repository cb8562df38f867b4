"""What etcd may hold of an object. A client never sees that: the apiserver fills in defaults as it reads."""

from collections.abc import Iterator
from typing import Any

from crdbridge.state.managed_fields import entries_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, select
from crdbridge_converters.values import Object, clone, dig, same


class ChangedDefaults:
    """The fields of the storage version whose default a new schema changes or removes.

    An object that was written at another version, or before there was a default, does not store such a field.
    It reads as the old default today, and would read as the new one.
    """

    def __init__(self, old: Schema, new: Schema) -> None:
        self._fields = [
            (path, node)
            for path, node in old.walk()
            if "default" in node.raw
            and isinstance(path[-1], str)
            and (now := new.at(path))
            and not same(node.raw["default"], now.raw.get("default"))
        ]

    def taken_out_of(self, view: Object) -> Object:
        """The view, without each such value that may be only the default."""
        if not self._fields:
            return view
        stored: Object = clone(view)
        for path, node in self._fields:
            name = str(path[-1])
            holders = [holder for holder in select(stored, path[:-1]) if isinstance(holder, dict)]
            defaulted = [holder for holder in holders if name in holder and node.is_default(holder[name])]
            if len(defaulted) > _times_owned(view, path):
                for holder in defaulted:
                    del holder[name]
        return stored


def _times_owned(view: Object, path: Path) -> int:
    """A field that a manager owns at the storage version was written there, and so is really stored."""
    entries = [entry for entry in entries_of(view) if entry.get("apiVersion") == view["apiVersion"]]
    owned = {trail for entry in entries for trail in _trails(dig(entry, "fieldsV1"), path)}
    if all(isinstance(step, str) for step in path):
        return len(owned)
    # In a list or a map, we cannot tell which of the items are owned unless all are.
    return len(owned) if len(owned) >= len(select(view, path)) else 0


def _trails(tree: Any, path: Path) -> Iterator[tuple[str, ...]]:
    """Each way through a managedFields tree that the path describes."""
    if not path:
        yield ()
    elif isinstance(tree, dict):
        for element, below in tree.items():
            if element == f"f:{path[0]}" or (isinstance(path[0], Every) and element != "."):
                yield from ((element, *rest) for rest in _trails(below, path[1:]))
