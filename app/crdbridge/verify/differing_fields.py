"""What a conversion or an edit changes in an object, and whether a rule declares that."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import Path, covered, walk, without_picks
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
            one, other = (ABSENT if each.get(key) is None else each[key] for each in (left, right))
            yield from differences(one, other, (*place, key))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, (one, other) in enumerate(zip(left, right, strict=True)):
            yield from differences(one, other, (*place, index))
    elif not same(left, right):
        yield place, left, right


def leaves(obj: Object) -> Iterator[tuple[Place, Any]]:
    """The values that have nothing in them."""
    return ((place, value) for place, value in walk(obj) if not (isinstance(value, dict | list) and value))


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


def run_without_carry(obj: Object, *route: Direction) -> Object | None:
    """None if a step fails."""
    result: Object = clone(obj)
    try:
        for direction in route:
            result = direction.run(result)
    except ConversionError:
        return None
    return result


def has_effect(direction: Direction, obj: Object, place: Place, value: Any) -> bool:
    """Of an edit. A refusal is an effect too: the client hears of it."""
    before = run_without_carry(obj, direction)
    return not same(before, run_without_carry(edited(obj, place, value), direction))


def is_covered(path: Path, patterns: Iterable[Path]) -> bool:
    """Does one of them name the field or a parent, in any item?"""
    return any(covered(without_picks(pattern), path) is not None for pattern in patterns)


def is_declared(route: list[Direction], path: Path, declared_in: Callable[[Direction], list[Path]]) -> bool:
    """In any step of the route, wherever the earlier steps have taken the field."""
    for direction in route:
        if is_covered(path, declared_in(direction)):
            return True
        path = direction.follow(path)
    return False
