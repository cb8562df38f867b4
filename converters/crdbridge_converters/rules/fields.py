"""Taking a value from nested objects, and putting one there."""

from collections import defaultdict
from typing import Any

from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import Path, Where, render
from crdbridge_converters.values import Object, show

Fields = tuple[str, ...]
"""The names that lead to a value, with no list or map between."""
SCALARS = frozenset((str, int, float, bool))
ABSENT: Any = object()
ITEM = "\0item"
"""A rule that names whole items sees each as this field of a temporary object. ABSENT there removes it."""
_OTHERS = "\0others"
"""In an opened list: the list as it was, with a Where in the place of each item that was taken out."""


def holder(node: Any, fields: Fields) -> Object | None:
    """The dict that holds, or would hold, the last field."""
    if len(fields) == 2:  # Most are, and the loop would double the time.
        node = node.get(fields[0])
        return node if type(node) is dict else None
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
        target = render(name for name in fields if name != ITEM)
        raise ConversionError.plain(f"cannot be moved to {target}, which is already set")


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


def field_name(where: Where) -> str:
    return f"\0{where}"


def open_lists(node: Any, paths: list[Path]) -> Any:
    """The node, with each list that these paths pick from made an object. Nested ones change in place.

    A rule between a picked item, as in `conditions[type=Ready].reason`, and a field outside its list then
    needs to know nothing of lists: it makes the item as it would any parent, and removes it once it is empty.
    """
    steps = _by_first_step(paths)
    if type(node) is dict:
        for name, rest in steps.items():
            if isinstance(name, str) and name in node:
                node[name] = open_lists(node[name], rest)
    picks = [step for step in steps if isinstance(step, Where)]
    if type(node) is not list or not picks:
        return node
    opened: dict[str, Any] = {}
    others = node.copy()
    for where in picks:
        at = next((at for at, item in enumerate(others) if where.matches(item)), None)
        if at is not None:
            item, others[at] = others[at], where
            if all(steps[where]):  # The item itself is not moved, so its key alone must not keep it.
                del item[where.field]
            opened[field_name(where)] = open_lists(item, steps[where])
    if len(opened) < len(others) or not others:
        opened[_OTHERS] = others
    return opened


def close_lists(node: Any, paths: list[Path]) -> Any:
    """Undoes `open_lists`. An item that the rule has made goes last."""
    steps = _by_first_step(paths)
    if type(node) is not dict:
        return node
    for name, rest in steps.items():
        if isinstance(name, str) and name in node:
            node[name] = close_lists(node[name], rest)
    picks = [step for step in steps if isinstance(step, Where)]
    if not picks or not all(name.startswith("\0") for name in node):
        return node
    items = {}
    for where in picks:
        if field_name(where) in node:
            item = close_lists(node[field_name(where)], steps[where])
            items[where] = {where.field: where.value} | item if type(item) is dict else item
    closed = []
    for each in node.get(_OTHERS, ()):
        if not isinstance(each, Where):
            closed.append(each)
        elif each in items:
            closed.append(items.pop(each))
    return closed + list(items.values())


def _by_first_step(paths: list[Path]) -> dict[object, list[Path]]:
    steps = defaultdict[object, list[Path]](list)
    for path in paths:
        if path:
            steps[path[0]].append(path[1:])
    return steps
