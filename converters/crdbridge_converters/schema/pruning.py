"""What the apiserver removes from an object, and what it stores of the rest."""

import sys
from typing import Any

import re2

from crdbridge_converters.schema.embedded import is_empty
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import generic, walk
from crdbridge_converters.values import INT64, Object, Place, clone, decode, dig, encode

_NULL_OR_ODD_NUMBER = re2.compile(rb"[:,\[](?:null|-?[0-9]{19,}|-?[0-9]+[.e][-+e0-9]*)[,\]}]")
"""In encoded JSON: a null, a float or a long integer. Python's `re` would be as slow as a walk."""


def pruned_places(schema: Schema, value: Any) -> list[Place]:
    """The fields that the apiserver would prune, since the schema has no place for their values."""
    return _holding_values(schema, schema.undeclared(value))


def prune(schema: Schema, value: Any) -> list[Place]:
    """Remove those fields in place, and say where they were."""
    found = schema.undeclared(value)
    places = _holding_values(schema, found)
    for place, holder in found:
        del holder[str(place[-1])]
    return places


def _holding_values(schema: Schema, found: list[tuple[Place, Object]]) -> list[Place]:
    """An embedded resource's empty fields go too, but nobody needs to be told."""

    def is_only_empty(place: Place, holder: Object) -> bool:
        node = schema.at(generic(place))
        return node is not None and is_empty(node.raw, holder[str(place[-1])])

    return [place for place, holder in found if not is_only_empty(place, holder)]


def as_stored(schema: Schema, obj: Object) -> Object:
    """A copy, as the apiserver would store it: decoded, pruned, and with its defaults."""
    stored: Object = as_decoded(schema, obj)
    prune(schema, stored)
    schema.apply_defaults(stored)
    return stored


def as_decoded(schema: Schema | None, value: Any) -> Any:
    """A copy in which 90.0 is 90, and an integer past 64 bits is a float.

    A null that is not nullable is its default or, as a field, gone.
    """
    if type(value) is dict and not _NULL_OR_ODD_NUMBER.search(data := encode(value)):
        return decode(data)
    return _decoded(schema, value)


def _decoded(schema: Schema | None, value: Any) -> Any:
    if value is None and schema and not _keeps_null(schema):
        return clone(schema.raw.get("default"))
    if isinstance(value, dict):
        return _decoded_fields(schema, value)
    if isinstance(value, list):
        items = schema.items if schema else None
        return [_decoded(items, item) for item in value]
    if isinstance(value, float) and value.is_integer() and int(value) in INT64:
        return int(value)
    if type(value) is int and value not in INT64 and abs(value) <= sys.float_info.max:
        return float(value)
    return value


def _decoded_fields(schema: Schema | None, fields: Object) -> Object:
    decoded: Object = {}
    for name, value in fields.items():
        if type(value) is str:  # Most values are, and none is changed.
            decoded[name] = value
            continue
        child = (schema.properties.get(name) or schema.values) if schema else None
        copy = _decoded(child, value)
        if copy is not None or _keeps_null(child):
            decoded[name] = copy
        elif name == "metadata" and schema and schema.is_embedded and not dig(schema.raw, "properties", name):
            decoded[name] = {}
    return decoded


def dropped_nulls(old: Schema, new: Schema, obj: Object) -> list[Place]:
    """The null fields that `old` keeps and `new` does not. Those that `new` prunes are left out."""
    if b"null" not in encode(obj):
        return []
    nulls = [place for place, value in walk(obj) if value is None and isinstance(place[-1], str)]
    return [place for place in nulls if _drops_null(old.at(generic(place)), new.at(generic(place)))]


def _drops_null(old: Schema | None, new: Schema | None) -> bool:
    return old is not None and _keeps_null(old) and not _keeps_null(new)


def _keeps_null(schema: Schema | None) -> bool:
    """Only a field with a schema of its own can lose its null."""
    return schema is None or schema is ANYTHING or bool(schema.raw.get("nullable"))
