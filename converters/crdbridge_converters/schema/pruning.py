"""What the apiserver removes from an object, and what it stores of the rest."""

from typing import Any

from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import generic, walk
from crdbridge_converters.values import Object, Place, clone, encode


def pruned_places(schema: Schema, value: Any) -> list[Place]:
    """The fields that the apiserver would prune, since the schema does not declare them."""
    return [place for place, _ in schema.undeclared(value)]


def prune(schema: Schema, value: Any) -> list[Place]:
    """Remove those fields in place, and say where they were."""
    found = schema.undeclared(value)
    for place, holder in found:
        del holder[str(place[-1])]
    return [place for place, _ in found]


def as_stored(schema: Schema, obj: Object) -> Object:
    """A copy, as the apiserver would store it: decoded, pruned, and with its defaults."""
    stored: Object = as_decoded(schema, obj)
    prune(schema, stored)
    schema.apply_defaults(stored)
    return stored


def as_decoded(schema: Schema | None, value: Any) -> Any:
    """A copy in which 90.0 is 90, and a null that is not nullable is its default or, as a field, gone."""
    if value is None and schema and not _keeps_null(schema):
        return clone(schema.raw.get("default"))
    if isinstance(value, dict):
        return _decoded_fields(schema, value)
    if isinstance(value, list):
        items = schema.items if schema else None
        return [as_decoded(items, item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _decoded_fields(schema: Schema | None, fields: Object) -> Object:
    decoded = {}
    for name, value in fields.items():
        child = (schema.properties.get(name) or schema.values) if schema else None
        copy = as_decoded(child, value)
        if copy is not None or _keeps_null(child):
            decoded[name] = copy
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
