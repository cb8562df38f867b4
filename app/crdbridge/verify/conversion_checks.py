"""What is wrong with the conversions of one object."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

from crdbridge.catalogue import Id
from crdbridge.verify.converter_reads import reads_of_rules
from crdbridge.verify.differing_fields import (
    ABSENT,
    differences,
    has_effect,
    is_covered,
    is_declared,
    leaves,
    run_without_carry,
    without_carry,
)
from crdbridge.verify.faults import Fault, field_at
from crdbridge.verify.samples import Sample
from crdbridge_converters.carry.entry import INCOMPLETE, entries_in
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError, ConverterBug
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.field_paths import path_of, path_of_error
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Path, render
from crdbridge_converters.schema.pruning import as_stored, pruned_places
from crdbridge_converters.schema.validation import Violation, violations
from crdbridge_converters.values import Object, canonical, clone, dig, same, show


class ConversionChecks:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._carried = CarryChecks(pipeline)

    def faults(self, sample: Sample, outputs: dict[str, Object] | None = None) -> list[Fault]:
        """`outputs` gets the object at each version that it converts to."""
        found: list[Fault] = []
        for target in sorted({*self._pipeline.versions} - {sample.version}):
            route = self._pipeline.route_between(sample.version, target)
            try:
                output = self._pipeline.convert(clone(sample.obj), target)
            except ConversionError as error:
                found.append(self._failure(sample, error, target))
                continue
            if outputs is not None:
                outputs[target] = output
            not_repeatable = self.repeat(sample, target, output) if len(route) == 1 else []
            faults = not_repeatable or self._check(sample, route, output)
            found += [replace(fault, ends=fault.ends or (sample.version, target)) for fault in faults]
        return found

    def repeat(self, sample: Sample, target: str, output: Object) -> list[Fault]:
        """Convert again, and expect the same."""
        try:
            again = self._pipeline.convert(clone(sample.obj), target)
        except ConversionError:
            again = {}
        if same(again, output):
            return []
        places = [place for place, _, _ in differences(output, again)] if again else []
        # Where a field changes, what is carried for it changes too, so metadata is the last resort.
        place = min(places, key=lambda place: place[0] == "metadata", default=())
        path = field_at(self._pipeline.schemas[target], place[:2] if place[:1] == ("metadata",) else place)
        message = f"converting the same object from {sample.version} twice gives two results"
        return [Fault(Id.NOT_DETERMINISTIC, target, path, message=message, ends=(sample.version, target))]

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
                found += self._carried.faults(route[0], sample.obj, output)
        return found

    def _output(self, sample: Sample, route: list[Direction], output: Object) -> Iterator[Fault]:
        target, schema = route[-1].target, route[-1].target_schema
        for place in pruned_places(schema, output):
            message = f"converting from {sample.version} writes this field, which {target} does not declare"
            yield Fault(Id.UNDECLARED_FIELD, target, field_at(schema, place), message=message)
        for broken in self._violations(sample, schema, output):
            path = field_at(schema, broken.place)
            message = f"after converting from {sample.version}, the value {broken.message}"
            if broken.keyword == "type":
                yield Fault(Id.WRONG_TYPE, target, path, message=message)
            elif sample.whole:
                yield Fault(Id.INVALID_OUTPUT, target, path, message=message)

    def _violations(self, sample: Sample, schema: Schema, output: Object) -> list[Violation]:
        stored = as_stored(schema, output) if schema.has_defaults else output
        return violations(schema, stored, partial=not sample.whole)

    def confirm(self, fault: Fault) -> Fault | None:
        """The fault as it is to be reported, now that every object has been seen."""
        return self._carried.confirm(fault) if fault.id == Id.CARRIED_ONLY else fault

    def _incomplete(self, sample: Sample, route: list[Direction]) -> Iterator[Fault]:
        """The label does not say why, so go there and back again without carry."""
        obj, target = {"metadata": {}} | clone(sample.obj), route[-1].target
        message = "what it cannot hold does not fit in annotations"
        fault = Fault(Id.ROUND_TRIP_DIFFERS, sample.version, None, message=message)
        try:
            for direction in (*route, *self._pipeline.route_between(target, sample.version)):
                obj = direction.run(obj)
        except ConversionError as error:
            fault = self._failure(sample, error, target)
        if fault.id in (Id.CONVERTER_CRASH, Id.PARTIAL_OBJECT_REFUSED):
            yield fault
        elif sample.whole:
            yield self._cannot_return(fault, target)

    def _round_trip(self, sample: Sample, route: list[Direction], output: Object) -> Iterator[Fault]:
        schema, target = route[0].source_schema, route[-1].target
        try:
            returned = self._pipeline.convert(clone(output), sample.version)
        except ConversionError as error:
            yield self._cannot_return(self._failure(sample, error, target), target)
            return
        schema.apply_defaults(returned)
        if same(returned, sample.obj):
            return
        carry = self._pipeline.registry.carry
        inherited = {rule.inherited_annotation for direction in route for rule in direction.inherits}
        original = without_carry(sample.obj)
        annotations = original["metadata"]["annotations"]
        original["metadata"]["annotations"] = {k: v for k, v in annotations.items() if k not in inherited}
        lost_on_purpose = attrgetter("uncarried") if carry else _declared
        has_inherited = not inherited.isdisjoint(annotations)
        for place, before, after in differences(original, without_carry(returned)):
            if has_inherited and before is ABSENT:
                continue
            path = path_of(schema, place)
            emptied = all(value is ABSENT or value == {} for value in (before, after))
            if (emptied and not carry) or is_declared(route, path, lost_on_purpose):
                continue
            was, now = ("absent" if value is ABSENT else show(value) for value in (before, after))
            change = "it comes back changed" if sample.name else f"{was} comes back as {now}"
            message = f"through {target}, {change}"
            yield Fault(Id.ROUND_TRIP_DIFFERS, sample.version, render(path), message=message)

    def _cannot_return(self, fault: Fault, target: str) -> Fault:
        message = f"the object cannot come back from {target}: {fault.message}"
        return (
            fault
            if fault.id == Id.CONVERTER_CRASH
            else replace(fault, id=Id.ROUND_TRIP_DIFFERS, message=message)
        )


def _declared(direction: Direction) -> list[Path]:
    return [path for path, _ in direction.declarations]


class CarryChecks:
    """What carry would hide: a forgotten mapping, and values tied to list items that have no key.

    A function may map anything, so a path is mapped once a value is seen to return without carry.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._conditional: dict[Direction, list[Path]] = defaultdict(list)
        for direction in pipeline.directions.values():
            for each in reads_of_rules(pipeline, direction):
                if not each.rule.is_unconditional:
                    self._conditional[direction] += [read.path for read in each.inputs]
        self._mapped: dict[Direction, set[Path]] = defaultdict(set)
        self._first_returned: dict[tuple[Direction, Path], bytes] = {}
        self._suspects: dict[Fault, tuple[Direction, Path]] = {}

    def faults(self, direction: Direction, obj: Object, output: Object) -> Iterator[Fault]:
        """Those of `carried-only` are suspicions, for `confirm` to settle when every object has been seen."""
        source, target, schema = direction.source, direction.target, direction.source_schema
        entries = [entry for entry in entries_in(output) if entry.version == source]
        self._learn(direction, obj, output, lossless=not entries)
        for entry in entries:
            if entry.in_keyless_list:
                cut = [isinstance(step, list) and len(step) == 3 for step in entry.path].index(True)
                items = path_of(schema, entry.field[:cut])
                message = f"items have no key, so an unclear edit to the list at {target} is refused"
                if not direction.list_keys(items):
                    yield Fault(Id.KEYLESS_CARRY, source, render(items), message=message)
            path = path_of(schema, entry.field)
            node = schema.at(path)
            holds_a_value = entry.op == "set" and (entry.value or not node or not node.children)
            if holds_a_value and not is_covered(path, _declared(direction)):
                message = f"nothing maps this field to {target}, so it survives there only in an annotation"
                fault = Fault(Id.CARRIED_ONLY, source, render(path), target, message)
                self._suspects[fault] = (direction, path)
                yield fault

    def confirm(self, fault: Fault) -> Fault | None:
        """The fault at the outermost field that is lost whole, or None if the path has a mapping."""
        direction, path = self._suspects[fault]
        mapped = self._mapped[direction]
        if path in mapped or (direction.follow(path) != path and direction.has_place_for(path)):
            return None
        for length in range(1, len(path)):
            outer = path[:length]
            partly_declared = any(pattern[:length] == outer for pattern, _ in direction.declarations)
            opaque = direction.source_schema.at(path[: length + 1]) is ANYTHING
            if outer not in mapped and not partly_declared and (opaque or not direction.has_place_for(outer)):
                return replace(fault, path=render(outer))
        return replace(fault, path=render(path).removesuffix("[]").removesuffix(".*"))

    def _learn(self, direction: Direction, obj: Object, output: Object, lossless: bool) -> None:
        returned = obj if lossless else run_without_carry(obj, direction, direction.back)
        if returned is None:
            return
        mapped = self._mapped[direction]
        for place, value in leaves(obj):
            path = path_of(direction.source_schema, place)
            if path in mapped or value is None:
                continue
            after = dig(returned, *place)
            kept = same(value, after) or same(value, dig(output, *place))
            is_mapped = kept or self._comes_back_varied(direction, path, after)
            # `follow` ignores a rule with a condition, and if that is one-way, nothing comes back.
            if not is_mapped and is_covered(path, self._conditional[direction]):
                is_mapped = has_effect(direction, obj, place, ABSENT)
            if is_mapped:
                mapped.update(path[:length] for length in range(len(path) + 1))

    def _comes_back_varied(self, direction: Direction, path: Path, returned: object) -> bool:
        """A value that is always respelt still depends on what went in, as a constant does not."""
        if returned is None:
            return False
        first = self._first_returned.setdefault((direction, path), canonical(returned))
        return canonical(returned) != first
