"""Two directions that disagree, such as `self * 60` and `self / 6`. Carry hides that from a round trip."""

import math
from collections.abc import Iterator
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.verify.differing_fields import ABSENT, differences
from crdbridge.verify.fault import Fault
from crdbridge.verify.samples import Sample
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, Place, clone, dig, show


def drifting_values(direction: Direction, sample: Sample) -> Iterator[Fault]:
    """Rounding or respelling changes a value once. One that changes again on a second trip is a mistake."""
    try:
        once = _round_trip(direction, sample.obj)
        changed = set(_changed(sample.obj, once))
        twice = _round_trip(direction, once) if changed else once
    except ConversionError:
        return
    ends = source, target = direction.source, direction.target
    for place in _changed(once, twice):
        if place in changed:
            first, second, third = (show(dig(obj, *place)) for obj in (sample.obj, once, twice))
            message = f"without carry, {first} comes back from {target} as {second}, and that as {third}"
            path = render(path_of(direction.source_schema, place))
            yield Fault(Id.DIRECTIONS_DISAGREE, source, path, target, message, ends=ends)


def _round_trip(direction: Direction, obj: Object) -> Object:
    return direction.back.run(direction.run(clone(obj)))


def _changed(before: Object, after: Object) -> Iterator[Place]:
    for place, one, other in differences(before, after):
        if one is not ABSENT and other is not ABSENT and not _is_rounding(one, other):
            yield place


def _is_rounding(one: Any, other: Any) -> bool:
    types = {type(one), type(other)}
    return float in types and types <= {int, float} and math.isclose(one, other)
