"""Rules between a picked item, as in `conditions[type=Ready].reason`, and a field outside its list.

While such a rule runs, the list is an object, with a field for the picked item. So the rule needs to know
nothing of lists: it makes the item as it would any parent, and removes it once it is empty.
"""

from collections import defaultdict
from typing import Any

from crdbridge_converters.schema.paths import Path, Where

_OTHERS = "\0others"


class _Others(list[Any]):
    """The list as it was, with a Where in the place of each item that was taken out."""


def field_name(where: Where) -> str:
    return f"\0{where}"


def open_lists(node: Any, paths: list[Path]) -> Any:
    """The node, with each list that these paths pick from made an object. Nested ones change in place."""
    steps = _by_first_step(paths)
    if type(node) is dict:
        for name, rest in steps.items():
            if isinstance(name, str) and name in node:
                node[name] = open_lists(node[name], rest)
    picks = [step for step in steps if isinstance(step, Where)]
    if type(node) is not list or not picks:
        return node
    opened: dict[str, Any] = {}
    others = _Others(node)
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
