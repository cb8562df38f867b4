"""The smallest valid object that still has a fault."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from crdbridge.verify.differing_fields import ABSENT, edited
from crdbridge.verify.field_values import FieldValues, size
from crdbridge.verify.samples import Sample
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import walk
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, Place

_ATTEMPTS = 400


def shrink(
    sample: Sample, schema: Schema, field_values: FieldValues, fails: Callable[[Sample], bool]
) -> Sample:
    """Hypothesis shrinks one failure a run, by replaying it. A run here has many, each already small."""
    tried: set[tuple[int, bytes]] = set()
    while len(tried) < _ATTEMPTS:
        for obj in _simpler(sample.obj, schema, field_values):
            if sample.whole:
                schema.apply_defaults(obj)
            if (measure := size(obj))[0] >= size(sample.obj)[0] or measure in tried:
                continue
            tried.add(measure)
            smaller = replace(sample, obj=obj)
            if not violations(schema, obj, partial=not sample.whole) and fails(smaller):
                sample = smaller
                break
        else:
            break
    return sample


def _simpler(obj: Object, schema: Schema, field_values: FieldValues) -> Iterator[Object]:
    places = [(place, value) for place, value in walk(obj) if place and not _fixed(schema, place)]
    for place, _ in places:
        yield edited(obj, place, ABSENT)
    for place, value in places:
        node = schema.at(path_of(schema, place))
        if node and (node.type or node.raw.get("anyOf")) and not isinstance(value, dict | list):
            for plainer in sorted(field_values.of(node), key=size)[:6]:
                yield edited(obj, place, plainer)


def _fixed(schema: Schema, place: Place) -> bool:
    """What the apiserver never leaves out: an object's identity, and the keys of a list's items."""
    if place in (("metadata",), ("metadata", "name"), ("metadata", "namespace")):
        return True
    parent, items = (schema.at(path_of(schema, place[:-up])) for up in (1, 2))
    typed = parent is not None and parent.is_resource and place[-1] in ("apiVersion", "kind")
    return typed or (items is not None and place[-1] in items.list_keys)
