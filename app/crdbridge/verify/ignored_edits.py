"""Fields that are mapped, but whose edits have no effect in some objects, as when another field wins."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.verify.differences import ABSENT, differences, edited
from crdbridge.verify.fault import Fault
from crdbridge.verify.field_values import size
from crdbridge.verify.samples import Sample
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.registry import Step
from crdbridge_converters.rules.move import Move
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.paths import Path, covered, render, select, walk, without_picks
from crdbridge_converters.values import Object, Place, canonical, clone, dig, same, show

_VALUES = 4
_OBJECTS = 40
"""For each field, how many are searched for values that have an effect, and then edited."""


def ignored_edits(
    step: Step, direction: Direction, samples: list[Sample], lossy: list[Sample]
) -> Iterator[tuple[Fault, Sample]]:
    """`lossy` are the samples that may not come back without carry. A field that does come back is heeded."""
    declared = _declared(step, direction)
    for path, lost in _lost_fields(direction, lossy).items():
        if any(covered(pattern, path) is not None for pattern in declared):
            continue
        values = _values_with_effect(direction, samples, path)
        for sample, place in lost[:_OBJECTS]:
            others = [value for value in values if not same(value, dig(sample.obj, *place))]
            if others and not any(
                _has_effect(direction, sample.obj, place, new) for new in (ABSENT, *others)
            ):
                message = (
                    f"in this object, changing the field to {show(others[0])} is accepted, "
                    f"and changes no field of {direction.target}"
                )
                ends = (direction.source, direction.target)
                fault = Fault(Id.EDIT_IGNORED, ends[0], render(path), ends[1], message, ends=ends)
                yield fault, sample
                break


def _declared(step: Step, direction: Direction) -> list[Path]:
    """`only`, `fill`, `when` and a picked item each say that a field is not always mapped."""
    paths = [path for path, _ in direction.declarations]
    for rule in step.rules_from(direction.source):
        if not rule.is_unconditional and not (isinstance(rule, Move) and rule.keep_occupied):
            paths += [read.path for read in rule.inputs(step.way_from(direction.source))]
    return [without_picks(path) for path in paths]


def _lost_fields(direction: Direction, samples: list[Sample]) -> dict[Path, list[tuple[Sample, Place]]]:
    """By field, the objects that come back without it, the smallest first."""
    lost = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: size(sample.obj)):
        try:
            returned = direction.back.run(direction.run(clone(sample.obj)))
        except ConversionError:
            continue
        for place, before, _ in differences(sample.obj, returned):
            if before is not ABSENT and before != {} and isinstance(place[-1], str):
                lost[path_of(direction.source_schema, place)].append((sample, place))
    return lost


def _values_with_effect(direction: Direction, samples: list[Sample], path: Path) -> list[Any]:
    """Empty for a field that nothing maps, which `carried-only` reports."""
    found: dict[bytes, Any] = {}
    for sample in islice((sample for sample in samples if select(sample.obj, path)), _OBJECTS):
        for place, value in walk(sample.obj):
            is_field = len(place) == len(path) and path_of(direction.source_schema, place) == path
            if is_field and _has_effect(direction, sample.obj, place, ABSENT):
                found[canonical(value)] = value
        if len(found) >= _VALUES:
            break
    return list(found.values())


def _has_effect(direction: Direction, obj: Object, place: Place, value: Any) -> bool:
    """A refusal is an effect too: the client hears of it."""
    return not same(_converted(direction, clone(obj)), _converted(direction, edited(obj, place, value)))


def _converted(direction: Direction, obj: Object) -> Object | None:
    try:
        return direction.run(obj)
    except ConversionError:
        return None
