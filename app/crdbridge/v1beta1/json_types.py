"""Which JSON types a schema lets through. `number` stands for those that are not whole."""

from typing import Any

from crdbridge.v1beta1.schema_keywords import children
from crdbridge_converters.schema.node import TYPES, types_of
from crdbridge_converters.schema.paths import Every, Path, Segment
from crdbridge_converters.values import Object

Types = frozenset[str]
NULL = frozenset(("null",))
ANY = TYPES | NULL
WHOLE_OR_STRING = frozenset(("integer", "string"))
NUMBER = frozenset(("integer", "number"))
_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", type(None): "null"}


def type_of(value: Any) -> str:
    if type(value) in _NAMES:
        return _NAMES[type(value)]
    return "integer" if value.is_integer() else "number"


def container_type(segment: Segment) -> str:
    """The type that a value must have for this segment to lead into it."""
    return "array" if segment is Every.ITEM else "object"


def allowed(node: Object, path: Path = ()) -> Types:
    """The types that the node and its junctors allow at a path under it."""
    if not path:
        own = types_of(node)
        # The apiserver applies no junctor to a null.
        null = NULL if own == TYPES or node.get("nullable") else frozenset()
        return (own & _by_junctors(node, path)) | null
    segment = path[0]
    if container_type(segment) not in types_of(node):
        return frozenset()
    below = children(node)
    child = below.get(segment)
    if child is None and segment is not Every.ITEM:
        child = below.get(Every.VALUE)
    by_child = ANY if child is None else allowed(child, path[1:])
    return by_child & _by_junctors(node, path)


def _by_junctors(node: Object, path: Path) -> Types:
    found = ANY.intersection(*(allowed(branch, path) for branch in node.get("allOf") or ()))
    for junctor in ("anyOf", "oneOf"):
        if node.get(junctor):
            found &= frozenset().union(*(allowed(branch, path) for branch in node[junctor]))
    return found
