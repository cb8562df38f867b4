"""Where one form of an object differs from another."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.values import Object, Place, clone, dig, same


class _Absent(Enum):
    ABSENT = "absent"


ABSENT = _Absent.ABSENT


@dataclass(frozen=True)
class ValueChange:
    place: Place
    before: Any
    after: Any

    @property
    def is_addition(self) -> bool:
        return self.before is ABSENT

    @property
    def is_loss(self) -> bool:
        """The field is gone, or some of a list's items are."""
        are_lists = isinstance(self.before, list) and isinstance(self.after, list)
        return self.after is ABSENT or (are_lists and len(self.after) < len(self.before))

    @property
    def is_of_zero_value(self) -> bool:
        """Go's structs do not tell an absent field from `0`, `false`, `""`, `[]`, `{}` or `null`."""
        values = (self.before, self.after)
        is_unset = any(value is ABSENT or value is None for value in values)
        return is_unset and all(value is ABSENT or not value for value in values)


def changes_between(before: Object, after: Object, ignored_annotations: Collection[str]) -> list[ValueChange]:
    """Of two objects at one version. Carry's own annotations and label are never compared."""
    if same(before, after):
        return []
    return list(_changes(_content(before, ignored_annotations), _content(after, ignored_annotations), ()))


def with_changes(obj: Object, changes: Iterable[ValueChange]) -> Object:
    """A copy of the object that they were found in, with the changes made."""
    changed: Object = clone(obj)
    for change in changes:
        *parents, last = change.place
        if change.after is ABSENT:
            if isinstance(parent := dig(changed, *parents), dict):
                parent.pop(last, None)
            continue
        holder: Any = changed
        for step in parents:
            if dig(holder, step) is None:
                holder[step] = {}
            holder = holder[step]
        holder[last] = clone(change.after)
    return changed


def _content(obj: Object, ignored_annotations: Collection[str]) -> Object:
    """Of metadata, a conversion can change only labels and annotations."""
    labels, annotations = (dig(obj, "metadata", part) or {} for part in ("labels", "annotations"))
    metadata = {
        "labels": {key: text for key, text in labels.items() if not key.startswith(PREFIX)},
        "annotations": {
            key: text
            for key, text in annotations.items()
            if not key.startswith(PREFIX) and key not in ignored_annotations
        },
    }
    return obj | {"metadata": metadata}


def _changes(before: Any, after: Any, place: Place) -> Iterator[ValueChange]:
    """One for each leaf, so that a waiver can name a field or any parent of it."""
    if same(before, after):
        return
    if _has_fields(before, after) or _has_fields(after, before):
        old: Object = {} if before is ABSENT else before
        new: Object = {} if after is ABSENT else after
        for name in {**old, **new}:
            yield from _changes(old.get(name, ABSENT), new.get(name, ABSENT), (*place, name))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (was, now) in enumerate(zip(before, after, strict=True)):
            yield from _changes(was, now, (*place, index))
    else:
        yield ValueChange(place, before, after)


def _has_fields(value: Any, other: Any) -> bool:
    return isinstance(value, dict) and bool(value) and (other is ABSENT or isinstance(other, dict))
