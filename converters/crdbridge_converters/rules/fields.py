"""Taking a value from nested objects, and putting one there."""

from typing import Any

from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, show

Fields = tuple[str, ...]
"""The names that lead to a value, with no list or map between."""
SCALARS = frozenset((str, int, float, bool))
ABSENT: Any = object()
ITEM = "\0item"
"""A rule that names whole items sees each as this field of a temporary object. ABSENT there removes it."""


def holder(node: Any, fields: Fields) -> Object | None:
    """The dict that holds, or would hold, the last field."""
    for name in fields[:-1]:
        node = node.get(name)
        if type(node) is not dict:
            return None
    return node  # type: ignore[no-any-return]


def take(node: Object, fields: Fields) -> Any:
    """Remove a field, and the parents that this empties."""
    parent = holder(node, fields)
    if parent is None or fields[-1] not in parent:
        return ABSENT
    value = parent.pop(fields[-1])
    if not parent and len(fields) > 1:
        take(node, fields[:-1])
    return value


def put(node: Object, fields: Fields, value: Any, *, keep: bool = False) -> None:
    """Set a field, and make its parents. An occupied one is an error, or is kept."""
    for name in fields[:-1]:
        child = node.get(name)
        if child is None:
            child = node[name] = {}
        elif type(child) is not dict:
            raise ConversionError.plain(f"cannot be moved under {show(name)}, which is not an object")
        node = child
    if node.get(fields[-1]) is None:
        node[fields[-1]] = value
    elif not keep:
        raise ConversionError.plain(
            f"cannot be moved to {render(f for f in fields if f != ITEM)}, which is already set"
        )


def value_at(node: Object, fields: Fields) -> Any:
    """ABSENT if it is not there."""
    if not fields:
        return node
    parent = holder(node, fields)
    return ABSENT if parent is None else parent.get(fields[-1], ABSENT)


def is_clear(node: Object, fields: Fields) -> bool:
    """Would putting the field, and taking it out again, leave the node as it is now?"""
    for name in fields[:-1]:
        if name not in node:
            return True
        node = node[name]
        if type(node) is not dict or not node:
            return False
    return fields[-1] not in node
