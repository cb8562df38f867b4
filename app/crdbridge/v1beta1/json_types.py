"""Which JSON types a schema lets through. `number` stands for those that are not whole."""

from typing import Any

from crdbridge.v1beta1.keywords import children
from crdbridge_converters.schema.node import TYPES, types_of
from crdbridge_converters.schema.paths import Every, Path
from crdbridge_converters.values import Object

Types = frozenset[str]
NULL = frozenset(("null",))
ANY = TYPES | NULL
WHOLE_OR_STRING = frozenset(("integer", "string"))
NUMBER = frozenset(("integer", "number"))
_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", type(None): "null"}


def type_of(value: Any) -> str:
    return _NAMES.get(type(value)) or ("integer" if value.is_integer() else "number")


def allowed(node: Object, path: Path = ()) -> Types:
    """By the node and its junctors, at a path under it."""
    if not path:
        own = types_of(node)
        # The apiserver applies no junctor to a null.
        null = NULL if own == TYPES or node.get("nullable") else frozenset()
        return (own & _by_junctors(node, path)) | null
    if ("array" if path[0] is Every.ITEM else "object") not in types_of(node):
        return frozenset()
    below = children(node)
    child = below.get(path[0], None if path[0] is Every.ITEM else below.get(Every.VALUE))
    return (ANY if child is None else allowed(child, path[1:])) & _by_junctors(node, path)


def _by_junctors(node: Object, path: Path) -> Types:
    found = ANY.intersection(*(allowed(branch, path) for branch in node.get("allOf") or ()))
    for junctor in ("anyOf", "oneOf"):
        if node.get(junctor):
            found &= frozenset().union(*(allowed(branch, path) for branch in node[junctor]))
    return found
