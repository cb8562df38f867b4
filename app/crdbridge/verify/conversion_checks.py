"""What is wrong with the conversions of one object."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from crdbridge.catalogue import Id
from crdbridge.verify.carry_checks import CarryChecks
from crdbridge.verify.differing_fields import ABSENT, differences, without_carry
from crdbridge.verify.fault import Fault
from crdbridge.verify.samples import Sample
from crdbridge_converters.carry.entry import INCOMPLETE
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError, ConverterBug
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.field_paths import path_of, path_of_error
from crdbridge_converters.schema.paths import Path, covered, render, without_picks
from crdbridge_converters.schema.pruning import as_stored, pruned_places
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, clone, dig, same, show


class ConversionChecks:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.carried = CarryChecks(pipeline)
        self.routes = {
            ends: [pipeline.directions[pair] for pair in pairwise(route)]
            for ends, route in sorted(pipeline.registry.routes().items())
            if ends[0] != ends[1]
        }

    def faults(self, sample: Sample, outputs: dict[str, Object] | None = None) -> list[Fault]:
        """`outputs` gets the object at each version that it converts to."""
        found: list[Fault] = []
        for (source, target), route in self.routes.items():
            if source != sample.version:
                continue
            try:
                output = self._pipeline.convert(clone(sample.obj), target)
            except ConversionError as error:
                found.append(self._failure(sample, error, target))
                continue
            if outputs is not None:
                outputs[target] = output
            not_repeatable = self.repeat(sample, target, output) if len(route) == 1 else []
            faults = not_repeatable or self._check(sample, route, output)
            found += [replace(fault, ends=fault.ends or (source, target)) for fault in faults]
        return found

    def repeat(self, sample: Sample, target: str, output: Object) -> list[Fault]:
        """Convert again, and expect the same."""
        try:
            again = self._pipeline.convert(clone(sample.obj), target)
        except ConversionError:
            again = {}
        if same(again, output):
            return []
        path = self._changed_field(target, output, again) if again else None
        message = f"converting the same object from {sample.version} twice gives two results"
        return [Fault(Id.NOT_DETERMINISTIC, target, path, message=message, ends=(sample.version, target))]

    def _changed_field(self, version: str, one: Object, other: Object) -> str | None:
        places = [place for place, _, _ in differences(one, other)]
        # Where a field changes, what is carried for it changes too, so metadata is the last resort.
        place = min(places, key=lambda place: place[0] == "metadata", default=())
        if place[:1] == ("metadata",):
            place = place[:2]
        return render(path_of(self._pipeline.schemas[version], place)) or None

    def _failure(self, sample: Sample, error: ConversionError, target: str) -> Fault:
        step = error.versions or (sample.version,)
        path = path_of_error(self._pipeline.schemas[step[0]], error.path)
        version = sample.version
        if isinstance(error, ConverterBug) and error.way_back:
            step, error = step[::-1], error.way_back
        message = f"{' -> '.join(step)}: {error.reason}"
        if isinstance(error, ConverterBug):
            id, version = Id.CONVERTER_CRASH, step[0]
        elif not sample.whole and sample.name is None:
            id = Id.PARTIAL_OBJECT_REFUSED
        elif sample.whole and sample.version == self._pipeline.storage:
            id = Id.STORED_OBJECT_REFUSED
        else:
            id = Id.OBJECT_REFUSED
        ends = (version, target) if version == sample.version else (version, step[-1])
        return Fault(id, version, path, str(error.origin), message, error.origin, ends)

    def _check(self, sample: Sample, route: list[Direction], output: Object) -> list[Fault]:
        found = list(self._output(sample, route, output))
        if any(fault.id != Id.INVALID_OUTPUT for fault in found):
            return found
        if dig(output, "metadata", "labels", INCOMPLETE):
            return [*found, *self._incomplete(sample, route)]
        if sample.whole:
            found += self._round_trip(sample, route, output)
            if len(route) == 1 and self._pipeline.registry.carry:
                found += self.carried.faults(route[0], sample.obj, output)
        return found

    def _output(self, sample: Sample, route: list[Direction], output: Object) -> Iterator[Fault]:
        target, schema = route[-1].target, route[-1].target_schema
        for place in pruned_places(schema, output):
            message = f"converting from {sample.version} writes this field, which {target} does not declare"
            yield Fault(Id.UNDECLARED_FIELD, target, render(path_of(schema, place)), message=message)
        if schema.has_defaults:
            output = as_stored(schema, output)
        for broken in violations(schema, output, partial=not sample.whole):
            path = render(path_of(schema, broken.place)) or None
            message = f"after converting from {sample.version}, the value {broken.message}"
            if broken.keyword == "type":
                yield Fault(Id.WRONG_TYPE, target, path, message=message)
            elif sample.whole:
                yield Fault(Id.INVALID_OUTPUT, target, path, message=message)

    def _incomplete(self, sample: Sample, route: list[Direction]) -> Iterator[Fault]:
        """The label does not say why, so go there and back again without carry."""
        obj = {"metadata": {}} | clone(sample.obj)
        origin = None
        reason, path, cause = "what it cannot hold does not fit in annotations", None, ""
        try:
            for direction in (*route, *(direction.back for direction in reversed(route))):
                obj = direction.run(obj)
        except ConversionError as error:
            fault = self._failure(sample, error, route[-1].target)
            if fault.id in (Id.CONVERTER_CRASH, Id.PARTIAL_OBJECT_REFUSED):
                yield fault
                return
            reason, path, cause, origin = fault.message, fault.path, fault.cause, fault.origin
        if sample.whole:
            message = f"the object cannot come back from {route[-1].target}: {reason}"
            yield Fault(Id.ROUND_TRIP_DIFFERS, sample.version, path, cause, message, origin)

    def _round_trip(self, sample: Sample, route: list[Direction], output: Object) -> Iterator[Fault]:
        schema, target = route[0].source_schema, route[-1].target
        try:
            returned = self._pipeline.convert(clone(output), sample.version)
        except ConversionError as error:
            fault = self._failure(sample, error, target)
            if isinstance(error, ConverterBug):
                yield fault
            else:
                message = f"the object cannot come back from {target}: {fault.message}"
                yield Fault(
                    Id.ROUND_TRIP_DIFFERS, sample.version, fault.path, fault.cause, message, fault.origin
                )
            return
        schema.apply_defaults(returned)
        if same(returned, sample.obj):
            return
        carry = self._pipeline.registry.carry
        inherited = {rule.inherited_annotation for direction in route for rule in direction.inherits}
        original = without_carry(sample.obj)
        annotations = original["metadata"]["annotations"]
        original["metadata"]["annotations"] = {k: v for k, v in annotations.items() if k not in inherited}
        has_inherited = not inherited.isdisjoint(annotations)
        for place, before, after in differences(original, without_carry(returned)):
            if has_inherited and before is ABSENT:
                continue
            path = path_of(schema, place)
            emptied = all(value is ABSENT or value == {} for value in (before, after))
            if (emptied and not carry) or _lost_on_purpose(route, path, carry):
                continue
            was, now = ("absent" if value is ABSENT else show(value) for value in (before, after))
            change = "it comes back changed" if sample.name else f"{was} comes back as {now}"
            yield Fault(
                Id.ROUND_TRIP_DIFFERS, sample.version, render(path), message=f"through {target}, {change}"
            )


def _lost_on_purpose(route: list[Direction], path: Path, carry: bool) -> bool:
    """Does a rule of some step declare the loss?"""
    for direction in route:
        lost = direction.uncarried if carry else [pattern for pattern, _ in direction.declarations]
        if any(covered(without_picks(pattern), path) is not None for pattern in lost):
            return True
        path = direction.follow(path)
    return False
