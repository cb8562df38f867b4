"""Fields that are mapped, but whose edits have no effect in some objects, as when another field wins."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.verify.differing_fields import ABSENT, differences, edited
from crdbridge.verify.fault import Fault
from crdbridge.verify.field_values import size
from crdbridge.verify.rule_reads import reads_of_rules
from crdbridge.verify.samples import Sample
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.registry import Step
from crdbridge_converters.rules.plain_move import Move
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
    ends = source, target = direction.source, direction.target
    declared = _declared(step, direction)
    giving_way = [
        without_picks(rule.inputs[0].path) for rule in reads_of_rules(step, source) if rule.gives_way
    ]
    suspects = {path: _places_of(direction, samples, path) for path in giving_way}
    for path, lost in _lost_fields(direction, lossy).items():
        if not _is_under_any(path, giving_way):
            # The smallest show it best, but a rival field may be only in larger ones.
            suspects[path] = lost[:_OBJECTS] + lost[_OBJECTS :: 1 + len(lost) // _OBJECTS]
    for path, places in suspects.items():
        if _is_under_any(path, declared):
            continue
        if path in giving_way:
            # Its target may be required or have a default, and then no value ever has an effect.
            values = _distinct(dig(sample.obj, *place) for sample, place in places)
        else:
            values = _values_with_effect(direction, samples, path)
        for sample, place in places:
            others = [value for value in values if not same(value, dig(sample.obj, *place))]
            if others and not any(has_effect(direction, sample.obj, place, new) for new in (ABSENT, *others)):
                message = (
                    f"in this object, changing the field to {show(others[0])} is accepted, "
                    f"and changes no field of {target}"
                )
                yield Fault(Id.EDIT_IGNORED, source, render(path), target, message, ends=ends), sample
                break


def _is_under_any(path: Path, patterns: list[Path]) -> bool:
    return any(covered(pattern, path) is not None for pattern in patterns)


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({canonical(value): value for value in values}.values())[:_VALUES]


def _places_of(direction: Direction, samples: Iterable[Sample], path: Path) -> list[tuple[Sample, Place]]:
    """Wherever these objects have the field, the smallest object first."""
    having = [sample for sample in samples if select(sample.obj, path)]
    return [
        (sample, place)
        for sample in sorted(having, key=lambda sample: size(sample.obj))
        for place, value in walk(sample.obj)
        if value is not None and len(place) == len(path) and path_of(direction.source_schema, place) == path
    ]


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
    having = islice((sample for sample in samples if select(sample.obj, path)), _OBJECTS)
    return _distinct(
        dig(sample.obj, *place)
        for sample, place in _places_of(direction, having, path)
        if has_effect(direction, sample.obj, place, ABSENT)
    )


def has_effect(direction: Direction, obj: Object, place: Place, value: Any) -> bool:
    """A refusal is an effect too: the client hears of it."""
    return not same(_converted(direction, clone(obj)), _converted(direction, edited(obj, place, value)))


def _converted(direction: Direction, obj: Object) -> Object | None:
    try:
        return direction.run(obj)
    except ConversionError:
        return None
