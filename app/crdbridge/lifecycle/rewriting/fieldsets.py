"""The field sets in managedFields (FieldsV1), and the fields that an object has."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from crdbridge_converters.schema.node import ANYTHING, LIST_TYPE, MAP_TYPE, Schema
from crdbridge_converters.schema.paths import Every, render
from crdbridge_converters.values import Object, canonical, decode, dig

FieldPath = tuple[str, ...]
"""Such as ("f:spec", "f:jobs", 'k:{"name":"a"}', "f:timeout")."""

_ATOMIC = Schema({MAP_TYPE: "atomic"})


class Ownable(NamedTuple):
    """A part of an object that a manager can own."""

    value: Any
    is_leaf: bool
    implied: bool
    """A parent that an apply does not own merely by setting something in it."""


def parse(tree: Object, at: FieldPath = ()) -> Iterator[FieldPath]:
    for element, below in tree.items():
        if element == ".":
            yield at
            continue
        # Go escapes more characters than we do.
        field = (*at, _element(element[0], decode(element[2:])) if element[0] in "kv" else element)
        yield from parse(below, field) if below else (field,)


def serialise(fields: Collection[FieldPath]) -> Object:
    tree: Object = {}
    inner = parents(fields)
    for field in sorted(fields):
        node = tree
        for element in field:
            node = node.setdefault(element, {})
        if field in inner:
            node.setdefault(".", {})
    return tree


def parents(fields: Iterable[FieldPath]) -> set[FieldPath]:
    return {field[:length] for field in fields for length in range(1, len(field))}


def as_path(field: FieldPath) -> str:
    return render(tuple(element[2:] if element[0] == "f" else Every.ITEM for element in field))


def nodes(value: Any, schema: Schema, at: FieldPath = ()) -> dict[FieldPath, Ownable]:
    found = {}
    for element, key, child in _parts(value, schema):
        below = nodes(value[key], child, (*at, element))
        found[(*at, element)] = Ownable(value[key], not below, bool(below) and key in schema.properties)
        found.update(below)
    return found


def extract(
    value: Any, schema: Schema, wanted: Collection[FieldPath], at: FieldPath = (), keys: Collection[str] = ()
) -> Any:
    """The part of a value that is wanted, and its list items' keys. `wanted` includes its own parents."""
    parts = _parts(value, schema)
    kept = {
        key: extract(value[key], child, wanted, (*at, element), schema.list_keys)
        for element, key, child in parts
        if (*at, element) in wanted or key in keys
    }
    if not parts:
        return value
    return list(kept.values()) if isinstance(value, list) else kept


def _parts(value: Any, schema: Schema) -> list[tuple[str, Any, Schema]]:
    """What can be owned apart: each part's element, its key or index, and its schema."""
    if isinstance(value, dict) and schema.raw.get(MAP_TYPE) != "atomic":
        return [(f"f:{key}", key, schema.child(key) or ANYTHING) for key in value]
    if isinstance(value, list) and schema.raw.get(LIST_TYPE) == "set":
        return [(_element("v", item), index, _ATOMIC) for index, item in enumerate(value)]
    if isinstance(value, list) and schema.list_keys and (items := schema.items):
        return [(_key(item, items, schema.list_keys), index, items) for index, item in enumerate(value)]
    return []


def _key(item: Any, schema: Schema, names: Iterable[str]) -> str:
    given = {name: dig(item, name) for name in names}
    defaults = {name: dig(schema.raw, "properties", name, "default") for name in given}
    return _element("k", {name: defaults[name] if value is None else value for name, value in given.items()})


def _element(kind: str, value: Any) -> str:
    return f"{kind}:{canonical(value).decode()}"
