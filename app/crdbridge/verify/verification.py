"""One resource's run: try every object, keep the smallest for each fault, and report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from time import sleep, time

from crdbridge.catalogue import Id
from crdbridge.findings import Finding
from crdbridge.verify.conversion_checks import ConversionChecks
from crdbridge.verify.crd_paths import wrong_paths
from crdbridge.verify.faults import FIXES, Fault, finding_of
from crdbridge.verify.field_values import FieldValues, size
from crdbridge.verify.object_builder import ObjectBuilder
from crdbridge.verify.real_objects import GoldenPairs, golden_findings, real_faults
from crdbridge.verify.samples import Generator, Sample, inherited_objects, shrink
from crdbridge.verify.step_checks import differing_defaults, drifting_values, idle_rules, ignored_edits
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.direction import Direction
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.cel_rules import uncompilable_rules, unevaluated_rules
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object

_REPEATED = 2000
_REFUSED = (Id.STORED_OBJECT_REFUSED, Id.OBJECT_REFUSED)
_LOSSES = (Id.ROUND_TRIP_DIFFERS, Id.CARRIED_ONLY, Id.KEYLESS_CARRY, Id.EDIT_IGNORED, Id.DIRECTIONS_DISAGREE)
_UNSHRUNK = (Id.NOT_DETERMINISTIC, Id.DEFAULT_DIFFERS, Id.EDIT_IGNORED, Id.DIRECTIONS_DISAGREE)


class Verification:
    def __init__(self, pipeline: Pipeline, seed: int) -> None:
        self._pipeline, self._seed = pipeline, seed
        self._checks, self._field_values = ConversionChecks(pipeline), FieldValues(seed)
        self._smallest: dict[Fault, tuple[Fault, Sample | None]] = {}
        self._real: dict[Fault, set[str]] = defaultdict(set)
        self._converted: list[tuple[Sample, dict[str, Object]]] = []
        self.generated = self.given = self.pairs = 0

    def run(self, given: Iterable[Object], stored: Iterable[Object], goldens: GoldenPairs) -> list[Finding]:
        """`given` and `stored` are real objects, from files and from a cluster."""
        for objects, is_stored in ((given, False), (stored, True)):
            tried = partial(real_faults, self._pipeline, self._checks, stored=is_stored)
            for faults, sample in self._pipeline.map(tried, filter(self._pipeline.crd.version_of, objects)):
                self.given += 1
                self._note(faults, sample)
        self._try_generated()
        found = [self._finding(*each) for each in self._confirmed()]
        order = [id.value for id in FIXES]
        found.sort(key=lambda each: (order.index(each.id), each.version, each.path or "", each.message))
        for source, expected in goldens:
            if source.crd == self._pipeline.crd.name:
                self.pairs += 1
                found += golden_findings(self._pipeline, source, expected)
        return found

    def _try_generated(self) -> None:
        for version in self._pipeline.versions:
            generator = Generator(self._pipeline, version, self._field_values, self._seed)
            directions = [each for each in self._pipeline.directions.values() if each.source == version]
            for sample, faults, outputs in self._pipeline.map(self._tried, generator.samples()):
                self.generated += 1
                self._note(faults, sample)
                self._converted.append((sample, outputs))
                if len(outputs) == len(self._pipeline.versions) - 1:
                    generator.builder.accept(sample.picked)
            for rule in uncompilable_rules(self._pipeline.schemas[version]):
                where = render(rule.place) or None
                self._note([Fault(Id.CEL_NOT_EVALUATED, version, where, rule.rule.text, rule.message)])
            for path in generator.unreached():
                message = "no valid object with this field could be generated, so it was not tested"
                self._note([Fault(Id.NOT_GENERATED, version, render(path), message=message)])
            self._try_steps(generator.builder, directions)
        for step in self._pipeline.registry.steps.values():
            self._note(idle_rules(self._pipeline, step, (each for each, _ in self._converted)))
        self._try_again_later()

    def _tried(self, sample: Sample) -> tuple[Sample, list[Fault], dict[str, Object]]:
        outputs: dict[str, Object] = {}
        return sample, self._checks.faults(sample, outputs), outputs

    def _try_steps(self, builder: ObjectBuilder, directions: list[Direction]) -> None:
        for direction in directions:
            for fault, shown in differing_defaults(direction, builder, self._pipeline.storage):
                self._note([fault], shown)
            self._note(wrong_paths(self._pipeline.crd, direction, builder))
            self._try_losses(direction)

    def _try_losses(self, direction: Direction) -> None:
        """Look further at the objects that would not come back without carry."""
        registry = self._pipeline.registry
        converted = [
            (sample, outputs[direction.target])
            for sample, outputs in self._converted
            if sample.whole and sample.version == direction.source and direction.target in outputs
        ]
        lossy = [sample for sample, output in converted if not registry.carry or any(entries_in(output))]
        samples = [sample for sample, _ in converted]
        for fault, sample in ignored_edits(self._pipeline, direction, samples, lossy):
            self._note([fault], sample)
        if registry.carry:  # Without it, each of these is a `round-trip-differs` already.
            for sample in lossy:
                self._note(drifting_values(direction, sample), sample)
        for sample in inherited_objects(direction, lossy):
            self.generated += 1
            self._note(self._checks.faults(sample), sample)

    def _try_again_later(self) -> None:
        """A timestamp in whole seconds is the same twice in a row."""
        if any(step.functions for step in self._pipeline.registry.steps.values()):
            sleep(1 - time() % 1)
        some = self._converted[:: 1 + len(self._converted) // _REPEATED]
        again = ((sample, target, output) for sample, outputs in some for target, output in outputs.items())
        for faults, sample in self._pipeline.map(lambda each: (self._checks.repeat(*each), each[0]), again):
            self._note(faults, sample)

    def _note(self, faults: Iterable[Fault], sample: Sample | None = None) -> None:
        for fault in faults:
            if fault not in self._smallest or _rank(sample) < _rank(self._smallest[fault][1]):
                self._smallest[fault] = (fault, sample)
            if sample and sample.name:
                self._real[fault].add(sample.name)

    def _confirmed(self) -> Iterator[tuple[Fault, Sample | None, str | None]]:
        """Each fault once, with its object and the path to report."""
        refused = {(f.version, f.path, f.cause) for f in self._smallest if f.id in _REFUSED}
        not_deterministic = any(fault.id == Id.NOT_DETERMINISTIC for fault in self._smallest)
        reported = set()
        for fault, sample in sorted(self._smallest.values(), key=lambda each: _rank(each[1])):
            shown = self._checks.confirm(fault)
            if fault.id == Id.PARTIAL_OBJECT_REFUSED and (fault.version, fault.path, fault.cause) in refused:
                continue
            # What such a converter loses differs from run to run, and says nothing new.
            if not_deterministic and fault.id in _LOSSES:
                continue
            if shown and shown not in reported:
                reported.add(shown)
                yield fault, sample, shown.path

    def _finding(self, fault: Fault, sample: Sample | None, path: str | None) -> Finding:
        if sample and sample.name and (others := len(self._real[fault]) - 1):
            fault = replace(fault, message=f"{fault.message}; also in {others} more of the real objects")
        elif sample and not sample.name and fault.id not in _UNSHRUNK:
            fault, sample = self._shrunk(fault, sample)
        shown = (sample.name or sample.obj) if sample else None
        return finding_of(self._pipeline, replace(fault, path=path), object=shown)

    def _shrunk(self, fault: Fault, sample: Sample) -> tuple[Fault, Sample]:
        schema = self._pipeline.schemas[sample.version]
        sample = shrink(
            sample, schema, self._field_values, lambda smaller: fault in self._checks.faults(smaller)
        )
        shown = next((each for each in self._checks.faults(sample) if each == fault), fault)
        if sample.whole and (rules := unevaluated_rules(schema, sample.obj)):
            shown = replace(shown, message=f"{shown.message}; {rules[0].message}")
        elif not sample.whole:
            shown = replace(shown, message=f"{shown.message}, on a partial object from server-side apply")
        return shown, sample


def _rank(sample: Sample | None) -> tuple[int, int, int]:
    """Lowest is best. A real object says more than a made one, and a whole object more than a part."""
    if sample is None:
        return 2, 0, 0
    return (0 if sample.name else 1), (0 if sample.whole else 1), size(sample.obj)[0]
