"""Where two objects differ."""

from collections.abc import Iterator
from typing import Any

from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.values import Object, Place, clone, dig, same

ABSENT: Any = object()


def differences(left: Any, right: Any, place: Place = ()) -> Iterator[tuple[Place, Any, Any]]:
    """Leaf by leaf. A null field counts as absent, since the apiserver drops it."""
    if left is ABSENT and isinstance(right, dict) and right:
        left = {}
    if right is ABSENT and isinstance(left, dict) and left:
        right = {}
    if isinstance(left, dict) and isinstance(right, dict):
        for key in left | right:
            yield from differences(_field(left, key), _field(right, key), (*place, key))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, (one, other) in enumerate(zip(left, right, strict=True)):
            yield from differences(one, other, (*place, index))
    elif not same(left, right):
        yield place, left, right


def _field(parent: Object, name: str) -> Any:
    return ABSENT if parent.get(name) is None else parent[name]


def without_carry(obj: Object) -> Object:
    """Without what was carried for other versions. It has `labels` and `annotations`, even if empty."""
    bare: Object = clone(obj)
    bare["metadata"] = bare.get("metadata") or {}
    for part in ("labels", "annotations"):
        entries = bare["metadata"].get(part) or {}
        bare["metadata"][part] = {k: v for k, v in entries.items() if not k.startswith(PREFIX)}
    return bare


def edited(obj: Object, place: Place, value: Any) -> Object:
    """A copy with another value at a place, or with none for ABSENT."""
    copy: Object = clone(obj)
    if value is ABSENT:
        del dig(copy, *place[:-1])[place[-1]]
    else:
        dig(copy, *place[:-1])[place[-1]] = clone(value)
    return copy
