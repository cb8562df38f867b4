"""What is wrong with a step, though each object converts and comes back."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from crdbridge.catalogue import Id
from crdbridge.verify.converter_reads import reads_of_rules
from crdbridge.verify.differing_fields import ABSENT, differences, has_effect, is_covered, run_without_carry
from crdbridge.verify.faults import Fault, field_at
from crdbridge.verify.field_values import size
from crdbridge.verify.object_builder import FieldRequest, ObjectBuilder
from crdbridge.verify.samples import Sample
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Step
from crdbridge_converters.rules.move import Move
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.paths import Path, render, select, walk, without_picks
from crdbridge_converters.values import Object, Place, canonical, clone, dig, encode, same, show

_Places = list[tuple[Sample, Place]]
_VALUES = 4
_OBJECTS = 40
"""For each field, how many are searched for values that have an effect, and then edited."""


def differing_defaults(
    direction: Direction, builder: ObjectBuilder, storage: str
) -> Iterator[tuple[Fault, Sample | None]]:
    """The apiserver fills in only the defaults of the version at which an object is stored."""
    source, target = direction.source, direction.target
    may_be_stored_there = not (source == storage and direction.way.up)
    for path, node in direction.source_schema.walk():
        if "default" not in node.raw:
            continue
        there = direction.follow(path)
        other = direction.target_schema.at(there)
        request = FieldRequest(path, node, [node.raw["default"]])
        if other is None and direction.has_place_for(path[:-1]) and may_be_stored_there:
            obj = builder.build([request])
            returned = obj and run_without_carry(obj, direction, direction.back)
            if obj and returned and not select(returned, path):
                message = (
                    f"an object stored at {target} is read without the default {show(node.raw['default'])}"
                )
                fault = Fault(
                    Id.DEFAULT_DIFFERS, source, render(path), target, message, ends=(source, target)
                )
                yield fault, Sample(obj, source)
        if other is None or not other.type:
            continue
        if "default" in other.raw:
            # The other direction reports it if both have one.
            if source > target:
                continue
            # As the step spells it, since "1m" and 60 can be the same. Failing that, as it is.
            part = builder.build([request], partial=True)
            spelt = select(part and run_without_carry(part, direction), there) or request.values
            if same(spelt[0], other.raw["default"]):
                continue
        theirs = show(other.raw["default"]) if "default" in other.raw else "none"
        message = f"the default is {show(node.raw['default'])}, but {render(there)} of {target} has {theirs}"
        obj = builder.build([request])
        sample = Sample(obj, source) if obj else None
        yield Fault(Id.DEFAULT_DIFFERS, source, render(path), target, message, ends=(source, target)), sample


def idle_rules(pipeline: Pipeline, step: Step, samples: Iterable[Sample]) -> Iterator[Fault]:
    """Rules with a condition that no object met, as when its literal is misspelt.

    A rule is known by its line, so one in `under` need act at only one of its paths.
    """
    stages = {end: pipeline.directions[end, step.other(end)].stages() for end in (step.low, step.high)}
    running = {stage.origin for each in stages.values() for stage in each}
    idle = {
        rule.origin: rule for rule in step.rules or () if not rule.is_unconditional and rule.origin in running
    }
    for sample in samples:
        if not idle:
            return
        obj = clone(sample.obj)
        with suppress(ConversionError):
            for origin, run in stages.get(sample.version, ()):
                rule = idle.pop(origin, None)  # A rule that refuses the object has acted too.
                before = encode(obj) if rule else None
                obj = run(obj)
                if rule and encode(obj) == before:
                    idle[origin] = rule
    for origin, rule in idle.items():
        message = "this rule changed no generated object, so it was not tested: can its condition hold?"
        yield Fault(Id.NOT_GENERATED, step.low, render(rule.paths()[0]), str(origin), message, origin)


def drifting_values(direction: Direction, sample: Sample) -> Iterator[Fault]:
    """Two directions that disagree, such as `self * 60` and `self / 6`. Carry hides that from a round trip.

    Rounding or respelling changes a value once. One that changes again on a second trip is a mistake.
    """
    ends = source, target = direction.source, direction.target
    once, changed = _round_trip(direction, sample.obj)
    if not changed:
        return
    twice, changed_again = _round_trip(direction, once)
    for place in changed_again:
        if place in changed:
            first, second, third = (show(dig(obj, *place)) for obj in (sample.obj, once, twice))
            message = f"without carry, {first} comes back from {target} as {second}, and that as {third}"
            path = field_at(direction.source_schema, place)
            yield Fault(Id.DIRECTIONS_DISAGREE, source, path, target, message, ends=ends)


def _round_trip(direction: Direction, obj: Object) -> tuple[Object, list[Place]]:
    """What comes back, and the places at which it has another value. A failure changes nothing."""
    returned = run_without_carry(obj, direction, direction.back) or obj
    changed = []
    for place, one, other in differences(obj, returned):
        types = {type(one), type(other)}
        is_rounding = float in types and types <= {int, float} and math.isclose(one, other)
        if one is not ABSENT and other is not ABSENT and not is_rounding:
            changed.append(place)
    return returned, changed


def ignored_edits(
    pipeline: Pipeline, direction: Direction, samples: list[Sample], lossy: list[Sample]
) -> Iterator[tuple[Fault, Sample]]:
    """Fields that are mapped, but whose edits have no effect in some objects, as when another field wins.

    `lossy` are the samples that may not come back without carry. A field that does come back is heeded.
    """
    ends = source, target = direction.source, direction.target
    # `only`, `fill`, `when` and a picked item each say that a field is not always mapped.
    declared = [path for path, _ in direction.declarations]
    giving_way = []
    for each in reads_of_rules(pipeline, direction):
        if each.gives_way:
            giving_way.append(without_picks(each.inputs[0].path))
        if not each.rule.is_unconditional and not (isinstance(each.rule, Move) and each.rule.keep_occupied):
            declared += [read.path for read in each.rule.inputs(direction.way)]
    suspects = {path: _places_of(direction, samples, path) for path in giving_way}
    for path, lost in _lost_fields(direction, lossy).items():
        if not is_covered(path, giving_way):
            # The smallest show it best, but a rival field may be only in larger ones.
            suspects[path] = lost[:_OBJECTS] + lost[_OBJECTS :: 1 + len(lost) // _OBJECTS]
    for path, places in suspects.items():
        if is_covered(path, declared):
            continue
        # The target of one that gives way may be required or have a default. Then no value has an effect.
        shown_in = places if path in giving_way else _places_with_effect(direction, samples, path)
        held = (dig(sample.obj, *place) for sample, place in shown_in)
        values = list({canonical(value): value for value in held}.values())[:_VALUES]
        for sample, place in places:
            others = [value for value in values if not same(value, dig(sample.obj, *place))]
            if others and not any(has_effect(direction, sample.obj, place, new) for new in (ABSENT, *others)):
                message = (
                    f"in this object, changing the field to {show(others[0])} is accepted, "
                    f"and changes no field of {target}"
                )
                yield Fault(Id.EDIT_IGNORED, source, render(path), target, message, ends=ends), sample
                break


def _places_of(direction: Direction, samples: Iterable[Sample], path: Path) -> _Places:
    """Wherever these objects have the field, the smallest object first."""
    having = [sample for sample in samples if select(sample.obj, path)]
    return [
        (sample, place)
        for sample in sorted(having, key=lambda sample: size(sample.obj))
        for place, value in walk(sample.obj)
        if value is not None and len(place) == len(path) and path_of(direction.source_schema, place) == path
    ]


def _lost_fields(direction: Direction, samples: list[Sample]) -> dict[Path, _Places]:
    """By field, the objects that come back without it, the smallest first."""
    lost = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: size(sample.obj)):
        if (returned := run_without_carry(sample.obj, direction, direction.back)) is None:
            continue
        for place, before, _ in differences(sample.obj, returned):
            if before is not ABSENT and before != {} and isinstance(place[-1], str):
                lost[path_of(direction.source_schema, place)].append((sample, place))
    return lost


def _places_with_effect(direction: Direction, samples: list[Sample], path: Path) -> _Places:
    """Empty for a field that nothing maps, which `carried-only` reports."""
    having = islice((sample for sample in samples if select(sample.obj, path)), _OBJECTS)
    places = _places_of(direction, having, path)
    return [(sample, place) for sample, place in places if has_effect(direction, sample.obj, place, ABSENT)]
