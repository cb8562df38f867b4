"""A version's fields, and which of them its steps give a reason to doubt."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from crdbridge.verify.pools import Pools, constraints, valid
from crdbridge_converters.direction import Direction
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Step
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Every, Path, Repeat, covered
from crdbridge_converters.values import Place

_DEPTHS = (1, 2)
_STRING = Schema({"type": "string"})


@dataclass(frozen=True)
class Field:
    path: Path
    node: Schema
    values: list[Any]
    heat: int
    """2 if a rule names it or the versions differ in it; 1 under such a field, or if a function names it."""


def path_of(schema: Schema, place: Place | Path) -> Path:
    """With `[]` for an index and `*` for a map's key, so that one fault has one path."""
    path: Path = ()
    node = schema
    for step in place:
        segment = Every.ITEM if isinstance(step, int) else step
        if (
            isinstance(segment, str)
            and node.values
            and segment not in node.properties
            and path[:1] != ("metadata",)
        ):
            segment = Every.VALUE
        path += (segment,)
        node = node.child(segment) or ANYTHING
    return path


def fields_of(pipeline: Pipeline, version: str, pools: Pools) -> list[Field]:
    schema = pipeline.schemas[version]
    directions = [direction for direction in pipeline.directions.values() if direction.source == version]
    steps = [pipeline.registry.steps[frozenset((version, direction.target))] for direction in directions]
    named = [each for step in steps for each in _named(step, version)]
    words = list(dict.fromkeys(word for step in steps for word in _words(step, version)))
    nodes = {path: node for path, node in schema.walk() if path}
    # What functions compare a field with is among their constants, as are the fields' names.
    names = {path[-1] for each in pipeline.schemas.values() for path, _ in each.walk() if path}
    constants = [word for word in words if word not in names][:20]
    extra = dict(_under_open(schema, nodes, [path for path, _ in named], directions))
    fields = []
    for path, node in (nodes | extra).items():
        lengths = [(covered(pattern, path), inputs) for pattern, inputs in named]
        hints = [value for length, inputs in lengths if length == len(path) for value in inputs]
        others = [direction.target_schema.at(direction.follow(path)) for direction in directions]
        differs = any(other is None or constraints(other) != constraints(node) for other in others)
        last = next((segment for segment in reversed(path) if isinstance(segment, str)), None)
        inside = any(
            direction.target_schema.at(direction.follow(path[:-1])) is None for direction in directions
        )
        if any(length == len(path) for length, _ in lengths) or (differs and not inside):
            heat = 2
        else:
            heat = int(differs or last in words)
        if heat and not node.children:
            hints += [value for other in others if other for value in other.raw.get("enum") or ()]
            hints += constants if last in words and node.type in ("string", "integer") else ()
        values = pools.of(node)
        if hints and not node.children and "format" not in node.raw:
            values = valid(node, [*values[:2], *hints, *values[2:]])
        fields.append(Field(path, node, values, heat))
    return fields


def _named(step: Step, version: str) -> Iterator[tuple[Path, list[Any]]]:
    """The paths that the rules read when they leave a version, with the values that they look for."""
    for rule in step.rules or ():
        for path, examples in rule.inputs(step.way_from(version)):
            yield path, list(examples)


def _under_open(
    schema: Schema, nodes: dict[Path, Schema], patterns: list[Path], directions: list[Direction]
) -> Iterator[tuple[Path, Schema]]:
    """Fields that only the rules know of: the deeper levels of a recursion, and what an open schema holds."""
    for pattern in patterns:
        cut = next((index for index, segment in enumerate(pattern) if isinstance(segment, Repeat)), None)
        if cut is None:
            if pattern not in nodes and (node := schema.at(pattern)):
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


def _words(step: Step, version: str) -> Iterator[str | int]:
    """The constants of a step's function, and of the helpers and tables that it uses."""
    if version not in step.functions:
        return
    function = inspect.unwrap(step.functions[version][0])
    names = getattr(function, "__globals__", {})
    queue: list[Any] = [function]
    seen: set[int] = set()
    for item in queue:
        if id(item) in seen or len(seen) > 10_000:
            continue
        seen.add(id(item))
        if isinstance(item, FunctionType) and item.__globals__ is names:
            queue.append(item.__code__)
        elif isinstance(item, CodeType):
            queue += [*item.co_consts, *(names.get(name) for name in item.co_names)]
        elif isinstance(item, dict):
            queue += [*item, *item.values()]
        elif isinstance(item, list | tuple | set | frozenset):
            queue += sorted(item, key=repr) if isinstance(item, set | frozenset) else item
        elif type(item) is int and abs(item) < 2**31:
            yield item
        elif type(item) is str and re.fullmatch(r"[!-~]{1,63}", item):
            yield from dict.fromkeys((item, *item.split(".")))
