"""Defaults that differ between the two ends of a step."""

from collections.abc import Iterator
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.verify.fault import Fault
from crdbridge.verify.object_builder import FieldRequest, ObjectBuilder
from crdbridge.verify.samples import Sample
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import render, select
from crdbridge_converters.values import clone, same, show


def differing_defaults(direction: Direction, builder: ObjectBuilder) -> Iterator[tuple[Fault, Sample | None]]:
    source, target = direction.source, direction.target
    for path, node in direction.source_schema.walk():
        if "default" not in node.raw:
            continue
        there = direction.follow(path)
        other = direction.target_schema.at(there)
        if other is None or not other.type:
            continue
        request = FieldRequest(path, node, [node.raw["default"]])
        theirs = "none"
        if "default" in other.raw:
            reported_by_other_direction = source > target
            if reported_by_other_direction or same(
                _converted(direction, builder, request), other.raw["default"]
            ):
                continue
            theirs = show(other.raw["default"])
        message = f"the default is {show(node.raw['default'])}, but {render(there)} of {target} has {theirs}"
        obj = builder.build([request])
        sample = Sample(obj, source) if obj else None
        yield Fault(Id.DEFAULT_DIFFERS, source, render(path), target, message, ends=(source, target)), sample


def _converted(direction: Direction, builder: ObjectBuilder, request: FieldRequest) -> Any:
    """The default as the step spells it, since "1m" and 60 can be the same. Failing that, as it is."""
    (default,) = request.values
    obj = builder.build([request], partial=True)
    if obj is None:
        return default
    try:
        found = select(direction.run(clone(obj)), direction.follow(request.path))
    except ConversionError:
        return default
    return found[0] if found else default
