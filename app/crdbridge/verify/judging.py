"""What is wrong with the conversions of one object."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from crdbridge.verify.carried import Carried
from crdbridge.verify.faults import Fault
from crdbridge.verify.fields import path_of
from crdbridge.verify.generating import Sample
from crdbridge_converters.carry.entry import INCOMPLETE, PREFIX
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError, ConverterBug
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path, covered, parse, render
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, Place, canonical, clone, dig, same, show

_ABSENT: Any = object()


class Judge:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.carried = Carried()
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
                found.append(self._failure(sample, error))
                continue
            if outputs is not None:
                outputs[target] = output
            unsteady = self.repeat(sample, target, output) if len(route) == 1 else []
            found += unsteady or self._judge(sample, route, output)
        return found

    def repeat(self, sample: Sample, target: str, output: Object) -> list[Fault]:
        """Convert again, and expect the same."""
        try:
            again = self._pipeline.convert(clone(sample.obj), target)
        except ConversionError:
            again = {}
        if same(again, output):
            return []
        places = [place for place, _, _ in _differences(output, again, ()) if again]
        # Where a field changes, what is carried for it changes too.
        place = min(places, key=lambda place: place[0] == "metadata", default=())
        path = render(
            path_of(self._pipeline.schemas[target], place[:2] if "metadata" in place[:1] else place)
        )
        message = f"converting the same object from {sample.version} twice gives two results"
        return [Fault("not-deterministic", target, path or None, message=message)]

    def _failure(self, sample: Sample, error: ConversionError) -> Fault:
        step = error.versions or (sample.version,)
        path = _general(self._pipeline.schemas[step[0]], error.path)
        version = sample.version
        if isinstance(error, ConverterBug) and error.way_back:
            step, error = step[::-1], error.way_back
        message = f"{' -> '.join(step)}: {error.reason}" + (f" ({error.origin})" if error.origin else "")
        if isinstance(error, ConverterBug):
            id, version = "converter-crash", step[0]
        elif not sample.whole and sample.name is None:
            id = "partial-object-refused"
        elif sample.whole and sample.version == self._pipeline.storage:
            id = "stored-object-refused"
        else:
            id = "object-refused"
        return Fault(id, version, path, str(error.origin), message)

    def _judge(self, sample: Sample, route: list[Direction], output: Object) -> list[Fault]:
        found = list(self._output(sample, route, output))
        if any(fault.id != "invalid-output" for fault in found):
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
        for place, _ in schema.undeclared(output):
            message = f"converting from {sample.version} writes this field, which {target} does not declare"
            yield Fault("undeclared-field", target, render(path_of(schema, place)), message=message)
        if schema.has_defaults:
            schema.apply_defaults(output := clone(output))
        for broken in violations(schema, output, partial=not sample.whole):
            path = render(path_of(schema, broken.place)) or None
            message = f"after converting from {sample.version}, the value {broken.message}"
            if broken.keyword == "type":
                yield Fault("wrong-type", target, path, message=message)
            elif sample.whole:
                yield Fault("invalid-output", target, path, message=message)

    def _incomplete(self, sample: Sample, route: list[Direction]) -> Iterator[Fault]:
        """The label does not say why, so go there and back again without carry."""
        obj = {"metadata": {}} | clone(sample.obj)
        reason, path, cause = "what it cannot hold does not fit in annotations", None, ""
        try:
            for direction in (*route, *(direction.back for direction in reversed(route))):
                obj = direction.run(obj)
        except ConversionError as error:
            fault = self._failure(sample, error)
            if fault.id in ("converter-crash", "partial-object-refused"):
                yield fault
                return
            reason, path, cause = fault.message, fault.path, fault.cause
        if sample.whole:
            message = f"the object cannot come back from {route[-1].target}: {reason}"
            yield Fault("round-trip-differs", sample.version, path, cause, message)

    def _round_trip(self, sample: Sample, route: list[Direction], output: Object) -> Iterator[Fault]:
        schema, target = route[0].source_schema, route[-1].target
        try:
            returned = self._pipeline.convert(clone(output), sample.version)
        except ConversionError as error:
            fault = self._failure(sample, error)
            message = f"the object cannot come back from {target}: {fault.message}"
            crashed = isinstance(error, ConverterBug)
            yield (
                fault
                if crashed
                else Fault("round-trip-differs", sample.version, fault.path, fault.cause, message)
            )
            return
        schema.apply_defaults(returned)
        if same(returned, sample.obj):
            return
        carry = self._pipeline.registry.carry
        for place, before, after in _differences(_bare(sample.obj), _bare(returned), ()):
            path = path_of(schema, place)
            emptied = all(value is _ABSENT or value == {} for value in (before, after))
            if (emptied and not carry) or _declared(route, path, carry):
                continue
            was, now = ("absent" if value is _ABSENT else show(value) for value in (before, after))
            change = "it comes back changed" if sample.name else f"{was} comes back as {now}"
            yield Fault(
                "round-trip-differs", sample.version, render(path), message=f"through {target}, {change}"
            )


def _general(schema: Schema, path: str | None) -> str | None:
    """An error's path, whatever the index, the map's key or the depth of a recursion."""
    if not path:
        return None
    text = re.sub(r"(\.[^.]+\[\])\1+", r"\1", re.sub(r"\[\d+\]", "[]", str(path)))
    try:
        return render(path_of(schema, parse(text)))
    except ValueError:
        return text


def _bare(obj: Object) -> Object:
    """Without what the apiserver drops, and what was carried for other versions."""
    bare: Object = clone(obj)
    for part in ("labels", "annotations"):
        entries = bare["metadata"].get(part) or {}
        bare["metadata"][part] = {k: v for k, v in entries.items() if not k.startswith(PREFIX)}
    return bare


def _declared(route: list[Direction], path: Path, carry: bool) -> bool:
    """Is this lost on purpose at some step?"""
    for direction in route:
        lost = direction.uncarried if carry else [pattern for pattern, _ in direction.declarations]
        if any(covered(pattern, path) is not None for pattern in lost):
            return True
        path = direction.follow(path)
    return False


def _differences(left: Any, right: Any, place: Place) -> Iterator[tuple[Place, Any, Any]]:
    """Leaf by leaf. A null field counts as absent, since the apiserver drops it."""
    sides = (left, right)
    objects = [side for side in sides if isinstance(side, dict)]
    if len(objects) == 2 or (_ABSENT in sides and any(objects)):
        left, right = ({} if side is _ABSENT else side for side in sides)
        for key in left | right:
            pair = (_ABSENT if side.get(key) is None else side[key] for side in (left, right))
            yield from _differences(next(pair), next(pair), (*place, key))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, (one, other) in enumerate(zip(left, right, strict=True)):
            yield from _differences(one, other, (*place, index))
    elif left is not right and (_ABSENT in sides or canonical(left) != canonical(right)):
        yield place, left, right
