"""Defaults that differ between the two ends of a step."""

from collections.abc import Iterator
from typing import Any

from crdbridge.verify.building import Builder
from crdbridge.verify.faults import Fault
from crdbridge.verify.generating import Sample
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path, render, select
from crdbridge_converters.values import clone, same, show


def differing_defaults(direction: Direction, builder: Builder) -> Iterator[tuple[Fault, Sample | None]]:
    for path, node in direction.source_schema.walk():
        if "default" not in node.raw:
            continue
        there = direction.follow(path)
        other = direction.target_schema.at(there)
        if other is None or not other.type:
            continue
        if "default" not in other.raw:
            theirs = "has none"
        # Where both have one, the step's other direction would say the same again.
        elif direction.source < direction.target and not (
            _agrees(direction, builder, path, node, other.raw["default"])
        ):
            theirs = f"has {show(other.raw['default'])}"
        else:
            continue
        message = (
            f"the default is {show(node.raw['default'])}, but {render(there)} of {direction.target} {theirs}"
        )
        obj = builder.build([(path, node, [node.raw["default"]])])
        yield (
            Fault("default-differs", direction.source, render(path), direction.target, message),
            Sample(obj, direction.source) if obj else None,
        )


def _agrees(direction: Direction, builder: Builder, path: Path, node: Schema, theirs: Any) -> bool:
    """The step may respell the value: "1m" and 60 can be the same default."""
    converted = []
    if obj := builder.build([(path, node, [node.raw["default"]])], partial=True):
        try:
            converted = select(direction.run(clone(obj)), direction.follow(path))
        except ConversionError:
            converted = []
    return same(next(iter(converted), node.raw["default"]), theirs)
