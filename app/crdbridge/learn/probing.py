"""Asking a webhook about one leaf at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from random import Random
from typing import Any

import msgspec

from crdbridge.verify.differing_fields import ABSENT, edited, leaves, without_carry
from crdbridge.verify.field_values import just_out_of_bounds, valid
from crdbridge.verify.object_builder import FieldRequest, ObjectBuilder, Picked
from crdbridge.verify.samples import Generator
from crdbridge.verify.webhook_pipeline import GoFieldValues, WebhookPipeline, is_zero, without_zeros
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Every, Path, select
from crdbridge_converters.schema.pruning import prune
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, Place, decode, dig, same

KEY = "\0key"
"""After a map's path, it stands for the map's keys."""
_HEAD = ("apiVersion", "kind", "metadata")
_TRIES = 30
_UNDER_TWO_NAMES = 50
_MOST_AROUND, _IN_CONTEXT = 20, 800
_RESPELLED = "90s"
"""Go writes it as 1m30s, so it shows a duration even where the schema says only `string`."""


@dataclass(frozen=True, eq=False)
class Example:
    """An object and the webhook's answer, without what the webhook keeps in annotations."""

    source: str
    target: str
    obj: Object
    answer: Object


@dataclass(eq=False)
class Probe:
    """What the webhook does with one leaf, in one direction."""

    path: Path
    node: Schema
    examples: list[Example] = field(default_factory=list)
    """They differ only in the leaf. There are none if no object with it converts."""
    effects: list[Path] = field(default_factory=list)
    """The leaves of the answer that change with it."""
    returned: list[Example] = field(default_factory=list)
    """The answers, converted back."""
    survives: bool = True
    """It comes back, if only through the webhook's own annotations."""

    @property
    def is_changed(self) -> bool:
        return bool(self.examples) and not (self.is_copied and self.effects == [self.path])

    def is_copied_to(self, path: Path) -> bool:
        return all(same(select(each.obj, self.path), select(each.answer, path)) for each in self.examples)

    @property
    def is_copied(self) -> bool:
        return len(self.effects) == 1 and self.is_copied_to(self.effects[0])


class _NotZero(GoFieldValues):
    """Go may pass over an object in which some required field is zero."""

    def _of(self, node: Schema) -> list[Any]:
        values = super()._of(node)
        return [value for value in values if not is_zero(value)] or values


class Observer:
    def __init__(self, webhook: WebhookPipeline, seed: int) -> None:
        self.crd, self.field_values = webhook.crd, GoFieldValues(seed)
        self.inherited: dict[str, str] = {}
        """The annotations in which the webhook keeps a whole object, each with that object's version."""
        self._webhook, self._seed, self._not_zero = webhook, seed, _NotZero(seed)
        self._builders = {
            version: ObjectBuilder(self.crd, version, self._not_zero, Random(f"{seed} {version}"))
            for version in webhook.versions
        }

    def example(self, obj: Object, target: str) -> Example | None:
        """None if the webhook refuses the object."""
        source = str(self.crd.version_of(obj))
        try:
            answer = without_carry(self._webhook.convert(obj, target))
        except ConversionError:
            return None
        prune(self.crd.schemas[target], answer)
        annotations = answer["metadata"]["annotations"]
        for key, text in list(annotations.items()):
            if key not in self.inherited and _is_copy_of(obj, text):
                self.inherited[key] = source
            if key in self.inherited:
                del annotations[key]
        return Example(source, target, obj, answer)

    def examples(self, objects: Iterable[Object], target: str) -> list[Example]:
        return list(filter(None, self._webhook.map(lambda obj: self.example(obj, target), objects)))

    def holding(self, values: dict[Path, Any], source: str, target: str) -> Example | None:
        """Of a small object with these values."""
        schema = self.crd.schemas[source]
        requests = [FieldRequest(path, schema.at(path) or ANYTHING, [each]) for path, each in values.items()]
        obj = self._builders[source].build(requests)
        return self.example(obj, target) if obj else None

    def generated(self, rules: Pipeline, source: str, target: str) -> list[Example]:
        """Objects that put these rules to the test. Half have another name, so no constant can be a name."""
        generator = Generator(rules, source, self.field_values, self._seed + 1)

        def named() -> Iterator[tuple[Object, Picked]]:
            for number, sample in enumerate(takewhile(lambda each: each.whole, generator.samples())):
                metadata = sample.obj["metadata"]
                names = {name: f"other-{name}" for name in ("name", "namespace") if name in metadata}
                both = (metadata, metadata | names)
                for each in both if number < _UNDER_TWO_NAMES else [both[number % 2]]:
                    yield sample.obj | {"metadata": each}, sample.picked

        found = []
        for example, picked in self._webhook.map(
            lambda each: (self.example(each[0], target), each[1]), named()
        ):
            if example:
                generator.builder.accept(picked)
                found.append(example)
        return found

    def in_context(self, probes: list[Probe], source: str, target: str) -> list[Example]:
        """Each leaf among others, since what a webhook does with it may depend on a field around it."""
        schema, builder, random = self.crd.schemas[source], self._builders[source], Random(self._seed)

        def fields_in(parent: Path, but: Path) -> list[FieldRequest]:
            children = (schema.at(parent) or ANYTHING).properties.items()
            fields = [
                ((*parent, name), node) for name, node in children if name not in (but[len(parent)], *_HEAD)
            ]
            return [
                FieldRequest(path, node, self._not_zero.of(node))
                for path, node in random.sample(fields, min(len(fields), _MOST_AROUND))
            ]

        def requests() -> Iterator[list[FieldRequest]]:
            for probe in probes:
                path = probe.path
                own = FieldRequest(path, probe.node, self._not_zero.of(probe.node))
                for other in fields_in(path[:-1], path):
                    if "enum" in other.node.raw or other.node.type == "boolean":
                        yield from ([own, other.with_values([value])] for value in other.values)
                for _ in range(min(_MOST_AROUND, 1 + _IN_CONTEXT // len(probes))):
                    around = (each for length in range(len(path)) for each in fields_in(path[:length], path))
                    yield [own, *(each for each in around if random.random() < 0.4)]

        return self.examples(filter(None, map(builder.build, requests())), target)

    def at_zero(self, probes: Iterable[Probe], source: str, target: str) -> list[Example]:
        """Each leaf as its zero value, in an object that the webhook is known to convert."""
        objects = (
            edited(first.obj, place_in(first.obj, probe.path), zero)
            for probe in probes
            for first in probe.examples[:1]
            for zero in [value for value in self.field_values.of(probe.node) if value in (0, "")][:1]
        )
        return self.examples(
            (obj for obj in objects if not violations(self.crd.schemas[source], obj)), target
        )

    def probes(self, source: str, target: str) -> dict[Path, Probe]:
        """For each leaf, in the schema's order. The less a leaf's value changes, the less is asked."""
        nodes = dict(self.crd.schemas[source].walk())
        parents = {path[:-1] for path in nodes}
        probes = {path: Probe(path, node) for path, node in nodes.items() if path not in parents}
        for path, probe in list(probes.items()):
            other = self.crd.schemas[target].at(path)
            if other and other.properties and self.field_values.of(probe.node) == [{}]:
                del probes[path]  # It is the parent of the other version's fields, and has none itself.
        self._find_first_examples(list(probes.values()), source, target)
        reached = [each for each in probes.values() if each.examples]
        self._vary(reached, self._few_values)
        for probe in reached:
            probe.effects = [probe.path] if probe.is_copied_to(probe.path) else []
        changed = [each for each in reached if not each.effects]
        self._find_effects(changed)
        self._vary([each for each in reached if len(each.effects) == 1], self._past_bounds)
        in_place = [each for each in reached if each.effects == [each.path] and each not in changed]
        changed += [each for each in in_place if not each.is_copied]
        converted = [each for each in changed if each.effects and not each.is_copied]
        self._vary(converted, lambda probe: self.field_values.of(probe.node))
        self._find_effects(converted)
        answered = ((probe, example) for probe in changed for example in probe.examples)
        for probe, returned, survives in self._webhook.map(self._way_back, answered):
            probe.returned += filter(None, [returned])
            probe.survives = probe.survives and survives
        return probes

    def _find_first_examples(self, probes: list[Probe], source: str, target: str) -> None:
        """A webhook may refuse what a schema allows, so each of a leaf's values gets its turn."""
        builder = self._builders[source]

        def built(turn: int) -> Iterator[tuple[Probe, Object, Picked]]:
            for probe in probes:
                values = self._not_zero.of(probe.node)
                value = values[turn % len(values) :][:1] if values else []
                obj = builder.build([FieldRequest(probe.path, probe.node, value)])
                if obj and select(obj, probe.path):
                    yield probe, obj, builder.picked

        for turn in range(_TRIES):
            asked = self._webhook.map(lambda each: (each, self.example(each[1], target)), built(turn))
            for (probe, _, picked), example in asked:
                if example:
                    builder.accept(picked)
                    probe.examples.append(example)
            probes = [each for each in probes if not each.examples]

    def _few_values(self, probe: Probe) -> list[Any]:
        """Those that a webhook is likeliest to change: each of an enum, a duration, and the extremes."""
        values = self._not_zero.of(probe.node)
        if "enum" in probe.node.raw:
            return values
        numbers = [value for value in values if type(value) in (int, float)]
        extremes = [min(numbers), max(numbers)] if numbers else []
        other = self.crd.schemas[probe.examples[0].target].at(probe.path) or ANYTHING
        return valid(probe.node, [_RESPELLED, *extremes, *other.raw.get("enum", ())]) or values[:2]

    def _past_bounds(self, probe: Probe) -> list[Any]:
        other = self.crd.schemas[probe.examples[0].target].at(probe.effects[0]) or ANYTHING
        return valid(probe.node, just_out_of_bounds(other))

    def _vary(self, probes: list[Probe], values: Callable[[Probe], list[Any]]) -> None:
        def variants() -> Iterator[tuple[Probe, Object]]:
            for probe in probes:
                first = probe.examples[0]
                place = place_in(first.obj, probe.path)
                tried = [dig(each.obj, *place) for each in probe.examples]
                for value in values(probe):
                    if value is not None and not any(same(value, each) for each in tried):
                        obj = edited(first.obj, place, value)
                        if not violations(self.crd.schemas[first.source], obj):
                            yield probe, obj

        def ask(variant: tuple[Probe, Object]) -> tuple[Probe, Example | None]:
            probe, obj = variant
            return probe, self.example(obj, probe.examples[0].target)

        for probe, example in self._webhook.map(ask, variants()):
            probe.examples += filter(None, [example])

    def _find_effects(self, probes: list[Probe]) -> None:
        """Of another value if that has any, since a zero or a removal may take other fields with it."""

        def effects(probe: Probe) -> list[Path]:
            first, *others = probe.examples
            place = place_in(first.obj, probe.path)
            is_whole = isinstance(dig(first.obj, *place), dict | list)

            def changes(examples: Iterable[Example | None]) -> list[Path]:
                schema = self.crd.schemas[first.target]
                answers = (each.answer for each in examples if each)
                found = (
                    place for each in answers for place in _changed(schema, first.answer, each, is_whole)
                )
                return list(dict.fromkeys(found))

            return (
                changes(each for each in others if not is_zero(dig(each.obj, *place)))
                or changes(others)
                or changes([self.example(edited(first.obj, place, ABSENT), first.target)])
            )

        for probe, found in zip(probes, self._webhook.map(effects, probes), strict=True):
            probe.effects = found

    def _way_back(self, each: tuple[Probe, Example]) -> tuple[Probe, Example | None, bool]:
        probe, example = each
        survives = True
        if example is probe.examples[0] and not probe.effects:
            with suppress(ConversionError):
                there = self._webhook.convert(example.obj, example.target)
                back = self._webhook.convert(there, example.source)
                survives = values_at(back, probe.path) != [] or values_at(example.obj, probe.path) == []
        schema = self.crd.schemas[example.target]
        is_valid = not violations(schema, without_zeros(example.answer), partial=True)
        returned = self.example(example.answer, example.source) if probe.effects and is_valid else None
        return probe, returned, survives


def values_at(obj: Object, path: Path) -> list[Any]:
    """Apart from zeros."""
    return [without_zeros(value) for value in select(obj, path) if not is_zero(value)]


def place_in(obj: Object, path: Path) -> Place:
    """Of the first value at a path."""
    place: Place = ()
    for at, segment in enumerate(path):
        holder = dig(obj, *place)
        every = holder if isinstance(holder, dict) else range(len(holder))
        steps = [segment] if isinstance(segment, str) else every
        place = (*place, next(step for step in steps if select(holder[step], path[at + 1 :])))
    return place


def _changed(root: Schema, left: Any, right: Any, stop_at_leaves: bool, place: Place = ()) -> Iterator[Path]:
    """What a schema leaves open is looked into, unless `stop_at_leaves`."""
    if same(left, right):
        return
    path = path_of(root, place)
    node, either = root.at(path) or ANYTHING, left or right
    is_leaf = stop_at_leaves and (not node.children or (node.is_embedded and "properties" not in node.raw))
    changes_type = left and right and type(left) is not type(right)
    if is_leaf or not isinstance(either, dict | list) or not either or changes_type:
        yield path
    elif isinstance(either, list):
        for index, pair in enumerate(zip_longest(left or (), right or ())):
            yield from _changed(root, pair[0], pair[1], stop_at_leaves, (*place, index))
    elif node.values and place[0] != "metadata" and left and right and left.keys() != right.keys():
        yield (*path, Every.VALUE, KEY)
    else:
        for name in (left or {}) | (right or {}):
            yield from _changed(root, dig(left, name), dig(right, name), stop_at_leaves, (*place, name))


def _is_copy_of(obj: Object, text: str) -> bool:
    """Is an annotation's text this object as JSON, or a part of it that starts at its root?"""
    try:
        kept = decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    if not isinstance(kept, dict) or kept.keys().isdisjoint(obj.keys() - _HEAD):
        return False
    return all(
        same(value, dig(obj, *place)) for place, value in leaves(without_zeros(kept)) if place and value
    )
