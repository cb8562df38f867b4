"""A version's fields, each with the values to try and a priority that its steps give it."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

from crdbridge.verify.converter_reads import Read, constants_of, reads_of_rules, step_of
from crdbridge.verify.field_values import FieldValues, constraints, just_out_of_bounds, valid
from crdbridge.verify.object_builder import FieldRequest
from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.metadata import PARTS, problem_with
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Repeat, covered, is_under, without_picks

_DEPTHS = (1, 2)
_MAX_CONSTANTS = 20
_STRING = Schema({"type": "string"})
_MAX_KEYS = 10
_JSON_TEXTS = ("{}", '{"a":"a"}', "[]", '["a"]', "null")
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Priority(IntEnum):
    NONE = 0
    LOW = 1
    """A function names the field, or another version lacks its parent."""
    HIGH = 2
    """A rule names it, or the versions differ in it."""


class FieldPriorities:
    """What the steps that leave a version say about its fields."""

    def __init__(self, pipeline: Pipeline, version: str) -> None:
        self._schema = pipeline.schemas[version]
        self._directions = [each for each in pipeline.directions.values() if each.source == version]
        steps = [step_of(pipeline, each) for each in self._directions]
        self._rules = [rule for each in self._directions for rule in reads_of_rules(pipeline, each)]
        self._reads = [read for rule in self._rules for read in (*rule.inputs, *rule.deciding)]
        functions = [step.functions[version][0] for step in steps if version in step.functions]
        self._constants = dict.fromkeys(each for function in functions for each in constants_of(function))
        # A function's constants are the fields' names, and what it compares the fields with.
        names = {path[-1] for schema in pipeline.schemas.values() for path, _ in schema.walk() if path}
        self._compared_with = [each for each in self._constants if each not in names]

    def requests(self, field_values: FieldValues) -> Iterator[FieldRequest]:
        """One for each field."""
        nodes = {path: node for path, node in self._schema.walk() if path}
        for path, node in (nodes | dict(self._known_only_to_steps(nodes))).items():
            priority = self._priority(path, node)
            values = field_values.of(node)
            takes_any_scalar = not node.children and "format" not in node.raw
            if priority and takes_any_scalar and (looked_for := self._values_looked_for(path, node)):
                values = valid(node, [*values[:2], *looked_for, *values[2:]])
            yield FieldRequest(path, node, _accepted_values(path, values), priority)

    def read_together(self, fields: list[FieldRequest]) -> Iterator[list[FieldRequest]]:
        """For each rule, the fields that together decide what it does. Their likeliest values come first."""
        by_path = {each.path: each for each in fields}
        for rule in self._rules:
            if not rule.deciding:
                continue
            literals: dict[Path, list[Any]] = {}
            for read in (*rule.inputs, *rule.deciding):
                outside_repeats = tuple(segment for segment in read.path if not isinstance(segment, Repeat))
                literals.setdefault(outside_repeats, []).extend(read.literals)
            together = []
            for path, looked_for in literals.items():
                if (field := by_path.get(path)) and not any(is_under(other, path) for other in literals):
                    likely = [value for value in looked_for if value in field.values]
                    together.append(field.with_values(valid(field.node, [*likely, *field.values])))
            yield together

    def _priority(self, path: Path, node: Schema) -> Priority:
        if self._reads_of(path):
            return Priority.HIGH
        counterparts = self._counterparts(path)
        if any(other is None or constraints(other) != constraints(node) for other in counterparts):
            parent_is_lacking = None in self._counterparts(path[:-1])
            return Priority.LOW if parent_is_lacking else Priority.HIGH
        return Priority.LOW if self._function_names(path) else Priority.NONE

    def _values_looked_for(self, path: Path, node: Schema) -> list[Any]:
        values = [value for read in self._reads_of(path) for value in read.literals]
        for other in filter(None, self._counterparts(path)):
            values += other.raw.get("enum") or ()
            values += just_out_of_bounds(other)
        if self._function_names(path) and node.type in ("string", "integer"):
            values += self._compared_with[:_MAX_CONSTANTS]
        return values

    def _reads_of(self, path: Path) -> list[Read]:
        return [read for read in self._reads if covered(read.path, path) == len(path)]

    def _counterparts(self, path: Path) -> list[Schema | None]:
        return [each.target_schema.at(each.follow(path)) for each in self._directions]

    def _function_names(self, path: Path) -> bool:
        name = next((segment for segment in reversed(path) if isinstance(segment, str)), None)
        return name in self._constants

    def _known_only_to_steps(self, nodes: dict[Path, Schema]) -> Iterator[tuple[Path, Schema]]:
        """A recursion's deeper levels, picked items, labels, annotations, and what an open schema holds."""
        for pattern in (*(read.path for read in self._reads), *self._entries_named()):
            node = self._schema.at(pattern)
            if any(isinstance(segment, Repeat) for segment in pattern):
                yield from self._deeper_levels(pattern, nodes)
            elif pattern in (("metadata", "labels"), ("metadata", "annotations")):
                yield (*pattern, Every.VALUE), Schema(_STRING.raw)
            elif node and pattern[0] == "metadata" and _can_be_generated(pattern):
                # A node of its own, since the builder learns which values convert node by node.
                yield pattern, Schema(_STRING.raw)
            elif pattern != without_picks(pattern) and (picked := nodes.get(without_picks(pattern))):
                yield from picked.walk(pattern)
            elif node and pattern not in nodes and _can_be_generated(pattern):
                typed = (each for each in (node, *self._counterparts(pattern)) if each and each.type)
                yield pattern, next(typed, _STRING)

    def _deeper_levels(self, pattern: Path, nodes: dict[Path, Schema]) -> Iterator[tuple[Path, Schema]]:
        cut, repeat = next((at, each) for at, each in enumerate(pattern) if isinstance(each, Repeat))
        for path, node in nodes.items():
            if covered(pattern[:cut], path) == cut < len(path):
                for depth in _DEPTHS:
                    deeper = (*path[:cut], *repeat.body * depth, *path[cut:])
                    if deeper not in nodes and self._schema.at(deeper):
                        yield deeper, node

    def _entries_named(self) -> Iterator[Path]:
        """The labels and annotations that a function may read. No schema lists them."""
        for part in PARTS:
            if part in self._constants:
                keys = [each for each in self._compared_with if isinstance(each, str) and _is_key(part, each)]
                # A key is most often written with a prefix, as in example.com/name.
                for key in sorted(keys, key=lambda key: ("/" not in key, "." not in key))[:_MAX_KEYS]:
                    yield "metadata", part, key


def _is_key(part: str, key: str) -> bool:
    is_ours_or_a_field = key.startswith(PREFIX) or key in ("metadata", *PARTS)
    return not is_ours_or_a_field and problem_with(part, key, "") is None


def _can_be_generated(path: Path) -> bool:
    """The rest of `metadata` is the apiserver's to write."""
    match path:
        case ("metadata", "labels" | "annotations" as part, str(key)):
            return _is_key(part, key)
        case ("metadata", part, *_):
            return part in (*PARTS, "name", "namespace")
    return path[0] not in ("apiVersion", "kind", "metadata")


def _accepted_values(path: Path, values: list[Any]) -> list[Any]:
    """Of the values for a field, those that the apiserver takes. An annotation often holds JSON too."""
    match path:
        case ("metadata", "annotations", _):
            return list(dict.fromkeys([*values, *_JSON_TEXTS]))
        case ("metadata", "labels", _):
            return [value for value in values if problem_with("labels", "a", value) is None]
        case ("metadata", "name" | "namespace"):
            return [value for value in values if _NAME.fullmatch(value)]
    return values
