"""A version's fields, each with the values to try and a priority that its steps give it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from crdbridge.verify.field_values import FieldValues, constraints, valid
from crdbridge.verify.function_constants import constants_of
from crdbridge.verify.metadata_values import accepted_values, can_be_generated, entries_named
from crdbridge.verify.object_builder import FieldRequest
from crdbridge.verify.rule_reads import reads_of_rules
from crdbridge_converters.direction import Direction
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Repeat, covered, without_picks

_DEPTHS = (1, 2)
_MAX_CONSTANTS = 20
_STRING = Schema({"type": "string"})


class Priority(IntEnum):
    NONE = 0
    LOW = 1
    """A function names the field, or another version lacks its parent."""
    HIGH = 2
    """A rule names it, or the versions differ in it."""


@dataclass(frozen=True)
class Field:
    path: Path
    node: Schema
    values: list[Any]
    priority: Priority

    def request(self, values: list[Any]) -> FieldRequest:
        return FieldRequest(self.path, self.node, values)


def fields_of(pipeline: Pipeline, version: str, field_values: FieldValues) -> list[Field]:
    schema = pipeline.schemas[version]
    steps = _OutgoingSteps(pipeline, version)
    nodes = {path: node for path, node in schema.walk() if path}
    undeclared = dict(
        _known_only_to_rules(
            schema, nodes, [*(path for path, _ in steps.read_by_rules), *steps.entries], steps.directions
        )
    )
    fields = []
    for path, node in (nodes | undeclared).items():
        priority = steps.priority(path, node)
        values = field_values.of(node)
        takes_any_scalar = not node.children and "format" not in node.raw
        if priority and takes_any_scalar and (looked_for := steps.values_looked_for(path, node)):
            values = valid(node, [*values[:2], *looked_for, *values[2:]])
        fields.append(Field(path, node, accepted_values(path, values), priority))
    return fields


class _OutgoingSteps:
    """What the steps that leave a version say about its fields."""

    def __init__(self, pipeline: Pipeline, version: str) -> None:
        self.directions = [each for each in pipeline.directions.values() if each.source == version]
        steps = [pipeline.registry.steps[frozenset((version, each.target))] for each in self.directions]
        self.rules = [rule for step in steps for rule in reads_of_rules(step, version)]
        self.read_by_rules = [
            (read.path, read.literals) for rule in self.rules for read in (*rule.inputs, *rule.deciding)
        ]
        functions = [step.functions[version][0] for step in steps if version in step.functions]
        self._constants = dict.fromkeys(each for function in functions for each in constants_of(function))
        # A function's constants are the fields' names, and what it compares the fields with.
        names = {path[-1] for schema in pipeline.schemas.values() for path, _ in schema.walk() if path}
        self._compared_with = [each for each in self._constants if each not in names][:_MAX_CONSTANTS]
        self.entries = list(entries_named(list(self._constants), names))

    def priority(self, path: Path, node: Schema) -> Priority:
        if self._rule_inputs(path):
            return Priority.HIGH
        counterparts = self._counterparts(path)
        if any(other is None or constraints(other) != constraints(node) for other in counterparts):
            parent_is_lacking = None in self._counterparts(path[:-1])
            return Priority.LOW if parent_is_lacking else Priority.HIGH
        return Priority.LOW if self._function_names(path) else Priority.NONE

    def values_looked_for(self, path: Path, node: Schema) -> list[Any]:
        values = [value for inputs in self._rule_inputs(path) for value in inputs]
        for other in self._counterparts(path):
            if other:
                values += other.raw.get("enum") or ()
        if self._function_names(path) and node.type in ("string", "integer"):
            values += self._compared_with
        return values

    def _rule_inputs(self, path: Path) -> list[list[Any]]:
        """For each rule that reads the field, the values that it looks for."""
        return [inputs for pattern, inputs in self.read_by_rules if covered(pattern, path) == len(path)]

    def _counterparts(self, path: Path) -> list[Schema | None]:
        return [each.target_schema.at(each.follow(path)) for each in self.directions]

    def _function_names(self, path: Path) -> bool:
        name = next((segment for segment in reversed(path) if isinstance(segment, str)), None)
        return name in self._constants


def fields_read_together(pipeline: Pipeline, version: str, fields: list[Field]) -> Iterator[list[Field]]:
    """For each rule, the fields that together decide what it does. Their likeliest values come first."""
    by_path = {each.path: each for each in fields}
    for rule in _OutgoingSteps(pipeline, version).rules:
        if not rule.deciding:
            continue
        literals: dict[Path, list[Any]] = {}
        for read in (*rule.inputs, *rule.deciding):
            literals.setdefault(_outside_repeats(read.path), []).extend(read.literals)
        together = []
        for path, looked_for in literals.items():
            is_parent = any(other != path and other[: len(path)] == path for other in literals)
            if (field := by_path.get(path)) and not is_parent:
                likely = [value for value in looked_for if value in field.values]
                together.append(replace(field, values=valid(field.node, [*likely, *field.values])))
        yield together


def _outside_repeats(path: Path) -> Path:
    return tuple(segment for segment in path if not isinstance(segment, Repeat))


def _known_only_to_rules(
    schema: Schema, nodes: dict[Path, Schema], patterns: list[Path], directions: list[Direction]
) -> Iterator[tuple[Path, Schema]]:
    """The deeper levels of a recursion, picked items, labels, annotations, and what an open schema holds."""
    for pattern in patterns:
        cut = next((index for index, segment in enumerate(pattern) if isinstance(segment, Repeat)), None)
        if cut is None:
            if pattern in (("metadata", "labels"), ("metadata", "annotations")):
                yield (*pattern, Every.VALUE), Schema(_STRING.raw)
            elif pattern[0] == "metadata" and can_be_generated(pattern) and schema.at(pattern):
                # A node of its own, since the builder learns which values convert node by node.
                yield pattern, Schema(_STRING.raw)
            elif pattern != without_picks(pattern) and (node := nodes.get(without_picks(pattern))):
                yield from node.walk(pattern)
            elif pattern not in nodes and can_be_generated(pattern) and (node := schema.at(pattern)):
                others = (direction.target_schema.at(direction.follow(pattern)) for direction in directions)
                typed = (each for each in (node, *others) if each and each.type)
                yield pattern, next(typed, _STRING)
            continue
        head, repeat = pattern[:cut], pattern[cut]
        assert isinstance(repeat, Repeat)
        for path, node in nodes.items():
            if covered(head, path) == cut < len(path):
                for depth in _DEPTHS:
                    deeper = (*path[:cut], *repeat.body * depth, *path[cut:])
                    if deeper not in nodes and schema.at(deeper):
                        yield deeper, node
