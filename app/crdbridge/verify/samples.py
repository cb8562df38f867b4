"""Which objects to try at a version, and shrinking one. They are small, so that no fault hides another."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, product
from random import Random

from crdbridge.verify.differing_fields import ABSENT, edited, run_without_carry
from crdbridge.verify.field_priorities import FieldPriorities
from crdbridge.verify.field_values import FieldValues, size
from crdbridge.verify.object_builder import FieldRequest, ObjectBuilder, Picked
from crdbridge_converters.direction import Direction
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path, select, walk
from crdbridge_converters.schema.pruning import as_stored
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, Place, encode

_MINIMAL_OBJECTS = 20
_SINGLE_VALUE_OBJECTS = 1200
_PAIR_OBJECTS = 300
_OBJECTS_PER_EXPRESSION = 60
_MIXED_OBJECTS = 250
_PARTIAL_OBJECTS = 300
_FEW_FIELDS = 100
"""Below this, fields of no priority are tried alone and in pairs too."""
_INHERITED_OBJECTS = 200
_SHRINKING_ATTEMPTS = 400


@dataclass(frozen=True)
class Sample:
    obj: Object
    version: str
    whole: bool = True
    """Valid by its schema, or stored. The partial objects of server-side apply are not."""
    name: str | None = None
    """Of a real object."""
    picked: Picked = ()


class Generator:
    def __init__(self, pipeline: Pipeline, version: str, field_values: FieldValues, seed: int) -> None:
        self._version, self._schema = version, pipeline.schemas[version]
        self._random = Random(f"{seed} {version}")
        self.builder = ObjectBuilder(pipeline.crd, version, field_values, self._random)
        priorities = FieldPriorities(pipeline, version)
        self._fields = list(priorities.requests(field_values))
        self._read_together = list(priorities.read_together(self._fields))
        self._prioritised = [each for each in self._fields if each.priority]
        self._prioritised.sort(key=lambda each: -each.priority)
        self._by_parent: dict[Path, list[FieldRequest]] = {}
        for each in self._fields:
            self._by_parent.setdefault(each.path[:-1], []).append(each)
        self._reached: set[Path] = set()

    def samples(self) -> Iterator[Sample]:
        """Each once."""
        seen = set()
        for sample in self._all_samples():
            if (text := encode(sample.obj)) not in seen:
                seen.add(text)
                yield sample

    def _all_samples(self) -> Iterator[Sample]:
        yield from self._whole([[]] * _MINIMAL_OBJECTS)
        yield from self._whole(self._with_siblings())
        yield from self._whole(self._single_values())
        yield from self._whole([each] for each in self._fields if each.path not in self._reached)
        yield from self._whole(islice(self._pairs(), _PAIR_OBJECTS))
        yield from self._whole(self._branches())
        yield from self._whole(islice(self._branches(), 0, None, 3), varied=True)
        yield from self._whole(self._mixes(), varied=True)
        yield from (Sample(obj, self._version, whole=False) for obj in self._partial() if obj)

    def unreached(self) -> list[Path]:
        """The outermost fields that no valid object held."""
        missed = dict.fromkeys(each.path for each in self._fields if each.path not in self._reached)
        return [path for path in missed if path[:-1] not in missed]

    def _whole(self, plans: Iterable[list[FieldRequest]], varied: bool = False) -> Iterator[Sample]:
        for requests in plans:
            if (obj := self.builder.build(requests, varied=varied)) is not None:
                self._reached.update(path_of(self._schema, place) for place, _ in walk(obj))
                self._reached.update(each.path for each in requests if select(obj, each.path))
                yield Sample(obj, self._version, picked=self.builder.picked)

    def _with_siblings(self) -> Iterator[list[FieldRequest]]:
        """Every field beside its siblings: empty, false or 0, and then not."""
        for siblings in self._by_parent.values():
            for index in (0, 1):
                yield [each.with_values(each.values[index : index + 1] or each.values) for each in siblings]

    def _single_values(self) -> Iterator[list[FieldRequest]]:
        """Each value of each field, alone. Those of a higher priority go first, and get more turns."""
        turns = [
            (index / (0.1 + each.priority**2), number, index)
            for number, each in enumerate(self._fields)
            for index in range(len(each.values))
            if each.priority or len(self._fields) < _FEW_FIELDS
        ]
        for _, number, index in sorted(turns)[: max(_SINGLE_VALUE_OBJECTS, 2 * len(self._prioritised))]:
            each = self._fields[number]
            yield [each.with_values([each.values[index]])]

    def _pairs(self) -> Iterator[list[FieldRequest]]:
        """Two fields at once, each zero and not, since a converter's branches often depend on two."""
        fields = self._fields if len(self._fields) < _FEW_FIELDS else self._prioritised[:_FEW_FIELDS]
        pairs = list(combinations([each for each in fields if not each.node.children], 2))
        self._random.shuffle(pairs)
        for pair in sorted(pairs, key=lambda pair: pair[0].path[:-1] != pair[1].path[:-1]):
            for values in product(*(each.values[:2] for each in pair)):
                yield [each.with_values([value]) for each, value in zip(pair, values, strict=True)]

    def _branches(self) -> Iterator[list[FieldRequest]]:
        """The fields that decide what a rule does, all at once, so that its conditions hold and then fail."""
        for fields in self._read_together:
            likeliest = [each.with_values(each.values[:1]) for each in fields]
            for at, each in enumerate(fields):
                others = likeliest[:at] + likeliest[at + 1 :]
                yield others
                for value in each.values[:_OBJECTS_PER_EXPRESSION]:
                    yield [*others, each.with_values([value])]
            for _ in range(_OBJECTS_PER_EXPRESSION if fields[1:] else 0):
                yield [self._with_likely_value(each) for each in fields]

    def _with_likely_value(self, field: FieldRequest) -> FieldRequest:
        """The earlier a value, the more often."""
        weights = [1 / (rank + 1) for rank in range(len(field.values))]
        return field.with_values(self._random.choices(field.values, weights)) if weights else field

    def _mixes(self) -> Iterator[list[FieldRequest]]:
        """Fields that meet: those with a priority with each other, with their siblings and with any."""
        pick = self._random.choice
        if not self._fields:
            return
        for _ in range(_MIXED_OBJECTS):
            chosen = [pick(self._prioritised or self._fields) for _ in range(pick((1, 2, 4, 8)))]
            siblings = self._by_parent[chosen[0].path[:-1]]
            chosen += [*self._random.sample(siblings, min(len(siblings), pick((2, 6)))), pick(self._fields)]
            yield chosen

    def _partial(self) -> Iterator[Object | None]:
        if (bare := self.builder.build([], partial=True)) is None:
            return
        head = {key: bare[key] for key in ("apiVersion", "kind")}
        for start in (head, bare):
            yield start
            for each in self._by_parent.get((), ()):
                yield start | {str(each.path[0]): None}
                if each.node.type == "object":
                    yield start | {str(each.path[0]): {}}
        for each in (self._prioritised + self._fields)[:_PARTIAL_OBJECTS]:
            obj = self.builder.build([each.with_values(each.values or [{}])], partial=True)
            yield obj
            if obj and each.priority and each.path[0] != "metadata":
                yield {key: value for key, value in obj.items() if key != "metadata"}


def inherited_objects(direction: Direction, samples: list[Sample]) -> Iterator[Sample]:
    """For `inherit`, as another webhook left each: converted, with the original as JSON in its annotation."""
    keys = [rule.inherited_annotation for rule in direction.inherits if rule.version == direction.source]
    if not keys:
        return
    for sample in samples[:: 1 + len(samples) // _INHERITED_OBJECTS]:
        if (output := run_without_carry(sample.obj, direction)) is None:
            continue
        obj = as_stored(direction.target_schema, output)
        kept = encode({name: value for name, value in sample.obj.items() if name != "metadata"}).decode()
        annotations = obj["metadata"].get("annotations") or {}
        obj["metadata"]["annotations"] = annotations | dict.fromkeys(keys, kept)
        if not violations(direction.target_schema, obj):
            yield Sample(obj, direction.target)


def shrink(
    sample: Sample, schema: Schema, field_values: FieldValues, fails: Callable[[Sample], bool]
) -> Sample:
    """The smallest valid object that still fails."""
    tried: set[tuple[int, bytes]] = set()
    while len(tried) < _SHRINKING_ATTEMPTS:
        for obj in _simpler(sample.obj, schema, field_values):
            if sample.whole:
                schema.apply_defaults(obj)
            if (measure := size(obj))[0] >= size(sample.obj)[0] or measure in tried:
                continue
            tried.add(measure)
            smaller = replace(sample, obj=obj)
            if not violations(schema, obj, partial=not sample.whole) and fails(smaller):
                sample = smaller
                break
        else:
            break
    return sample


def _simpler(obj: Object, schema: Schema, field_values: FieldValues) -> Iterator[Object]:
    places = [(place, value) for place, value in walk(obj) if place and not _fixed(schema, place)]
    for place, _ in places:
        yield edited(obj, place, ABSENT)
    for place, value in places:
        node = schema.at(path_of(schema, place))
        if node and (node.type or node.raw.get("anyOf")) and not isinstance(value, dict | list):
            for plainer in sorted(field_values.of(node), key=size)[:6]:
                yield edited(obj, place, plainer)


def _fixed(schema: Schema, place: Place) -> bool:
    """What the apiserver never leaves out: an object's identity, and the keys of a list's items."""
    if place in (("metadata",), ("metadata", "name"), ("metadata", "namespace")):
        return True
    parent, items = (schema.at(path_of(schema, place[:-up])) for up in (1, 2))
    typed = parent is not None and parent.is_resource and place[-1] in ("apiVersion", "kind")
    return typed or (items is not None and place[-1] in items.list_keys)
