"""`verify --webhook`. A webhook names no line and no field, so its faults are told apart by objects."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from time import sleep, time

from crdbridge.catalogue import Id
from crdbridge.findings import Finding
from crdbridge.verify.conversion_checks import ConversionChecks
from crdbridge.verify.differing_fields import ABSENT, differences, edited, is_covered, leaves
from crdbridge.verify.faults import Fault, field_at
from crdbridge.verify.object_builder import ObjectBuilder
from crdbridge.verify.samples import Sample, shrink
from crdbridge.verify.verification import Verification
from crdbridge.verify.webhook_pipeline import (
    GoFieldValues,
    WebhookPipeline,
    is_unset,
    is_zero,
    same_to_go,
    without_zeros,
)
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path, parse, render, walk
from crdbridge_converters.schema.validation import Violation
from crdbridge_converters.values import Object, clone, dig, show

_VALUES_IN_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"|\'[^\']*\'|-?\d+')
_LOST = "lost through "
_TOLD_APART = "fails: "
_FIXES = {
    Id.CONVERTER_CRASH: "handle this object, in which any field may be absent, or answer with a Failure",
    Id.ROUND_TRIP_DIFFERS: "make each direction undo the other, or keep the value in an annotation",
}


class WebhookChecks(ConversionChecks):
    def __init__(self, pipeline: WebhookPipeline) -> None:
        super().__init__(pipeline)
        self._kept, self._lost = (defaultdict[tuple[str, str], set[Path]](set) for _ in range(2))
        """By source and target, the fields that came back in some object, and those lost in some."""

    def _failure(self, sample: Sample, error: ConversionError, target: str) -> Fault:
        cause = _TOLD_APART + _VALUES_IN_TEXT.sub("", error.reason)
        return replace(super()._failure(sample, error, target), cause=cause)

    def _violations(self, sample: Sample, schema: Schema, output: Object) -> list[Violation]:
        """Not those of a zero that Go adds, or of one that it leaves out."""
        if not (found := super()._violations(sample, schema, output)):
            return []
        without = super()._violations(sample, schema, without_zeros(output, is_unset))
        has_zero = without_zeros(sample.obj) != sample.obj
        return [each for each in found if each in without and not (has_zero and each.keyword == "required")]

    def _round_trip(self, sample: Sample, route: list[Direction], output: Object) -> Iterator[Fault]:
        source, target, schema = sample.version, route[-1].target, route[0].source_schema
        try:
            returned = self._pipeline.convert(clone(output), source)
        except ConversionError as error:
            yield self._cannot_return(self._failure(sample, error, target), target)
            return
        answered = clone(returned)
        schema.apply_defaults(returned)
        for place, value in leaves(sample.obj):
            if not is_zero(value) and not is_zero(dig(returned, *place)):
                self._kept[source, target].add(path_of(schema, place))
        for place, before, after in differences(without_zeros(sample.obj), without_zeros(returned)):
            given = dig(sample.obj, *place)
            # The webhook's own annotation is no fault, nor is a default in an empty struct that Go adds.
            is_harmless = place[:2] == ("metadata", "annotations") or is_zero(dig(answered, *place))
            if (given in (None, "") and is_harmless) or same_to_go(before, after):
                continue
            was = "absent" if given is None else show(given)
            change = (
                "comes back changed" if sample.name else f"{was} comes back as {show(dig(returned, *place))}"
            )
            message = f"through {target}, {'it is lost' if after is ABSENT else change}"
            self._lost[source, target].update([path_of(schema, place)] if after is ABSENT else [])
            cause = _LOST + target if after is ABSENT else ""
            yield Fault(Id.ROUND_TRIP_DIFFERS, source, field_at(schema, place), cause, message)

    def confirm(self, fault: Fault) -> Fault:
        """A loss is reported at the outermost field in which everything gets lost."""
        if not fault.cause.startswith(_LOST):
            return fault
        path, ends = parse(fault.path or ""), (fault.version, fault.cause.removeprefix(_LOST))
        for length in range(2, len(path)):
            inside = (each for each in self._kept[ends] if each[:length] == path[:length])
            if all(is_covered(each, self._lost[ends]) for each in inside):
                return replace(fault, path=render(path[:length]))
        return fault


class WebhookVerification(Verification):
    _pipeline: WebhookPipeline

    def __init__(self, pipeline: WebhookPipeline, seed: int) -> None:
        super().__init__(pipeline, seed)
        self._checks, self._field_values = WebhookChecks(pipeline), GoFieldValues(seed)
        self._explained: dict[Fault, set[Path]] = {}
        """For each kind of failure, the fields known to cause it. The empty path is for any object."""

    def _try_steps(self, builder: ObjectBuilder, directions: list[Direction]) -> None:
        """A webhook's steps cannot be seen. One that forgets to copy the metadata can."""
        if directions and (obj := builder.build([])):
            obj["metadata"] |= {"labels": {"example.com/a": "a"}, "annotations": {"example.com/a": "a"}}
            sample = Sample(obj, directions[0].source)
            self._note(self._checks.faults(sample), sample)

    def _try_again_later(self) -> None:
        sleep(1 - time() % 1)
        self._pipeline.answers.clear()
        super()._try_again_later()

    def _note(self, faults: Iterable[Fault], sample: Sample | None = None) -> None:
        for fault in faults:
            if sample and not sample.name and fault.cause.startswith(_TOLD_APART):
                self._note_failure(fault, sample)
            else:
                super()._note([fault], sample)

    def _note_failure(self, fault: Fault, sample: Sample) -> None:
        """It is new unless the object has a field that is known to fail in the same words."""
        schema, known = self._pipeline.schemas[sample.version], self._explained.setdefault(fault, set())

        def fails(smaller: Sample) -> bool:
            return fault in self._checks.faults(smaller)

        if any(path_of(schema, place) in known for place, _ in walk(sample.obj)):
            return
        sample = shrink(sample, schema, self._field_values, fails)
        places = [
            place for place, _ in leaves(sample.obj) if place[0] not in ("apiVersion", "kind", "metadata")
        ]
        places.sort(key=len, reverse=True)
        needed = (
            place for place in places if not fails(replace(sample, obj=edited(sample.obj, place, ABSENT)))
        )
        culprit = next(needed, ())
        shown = next((each for each in self._checks.faults(sample) if each == fault), fault)
        known.add(path_of(schema, culprit))
        super()._note(
            [replace(shown, path=field_at(schema, culprit), cause=_TOLD_APART if culprit else fault.cause)],
            sample,
        )

    def _shrunk(self, fault: Fault, sample: Sample) -> tuple[Fault, Sample]:
        return (fault, sample) if fault.cause.startswith(_TOLD_APART) else super()._shrunk(fault, sample)

    def _finding(self, fault: Fault, sample: Sample | None, path: str | None) -> Finding:
        finding = super()._finding(fault, sample, path)
        return finding.model_copy(
            update={"file": None, "line": None, "fix": _FIXES.get(fault.id, finding.fix)}
        )
