"""Evaluating a schema's CEL rules as the apiserver does when an object is created."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from crdbridge_converters.cel.runtime import Program
from crdbridge_converters.cel.values import CannotEvaluate, CelError, NoOverload, typed
from crdbridge_converters.schema.cel_text import CelRule, rules_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Segment
from crdbridge_converters.values import Place, dig, show

_SHOWN_LENGTH = 200


@dataclass(frozen=True)
class BrokenRule:
    place: Place
    rule: CelRule
    error: str = ""
    """Why it gave no result, if it did not. The apiserver refuses the object then too."""

    @property
    def message(self) -> str:
        error = f": {show(self.error)}" if self.error else ""
        return f"breaks the CEL rule {show(self.rule.text, _SHOWN_LENGTH)}{error}"


@dataclass(frozen=True)
class UnevaluatedRule:
    """The apiserver may accept or refuse the value. Here the rule counts as met."""

    place: Place | Path
    rule: CelRule
    reason: str

    @property
    def message(self) -> str:
        return f"the CEL rule {show(self.rule.text, _SHOWN_LENGTH)} was not evaluated: {self.reason}"


def has_rules(schema: Schema) -> bool:
    """At any depth, that apply to a new object."""
    outline = _outline(schema)
    return bool(outline.rules or outline.children)


def broken_rules(schema: Schema, value: Any) -> list[BrokenRule]:
    """The value must be decoded, and of the types and formats that the schema asks for."""
    return [each for each in _outcomes(schema, value, ()) if isinstance(each, BrokenRule)]


def unevaluated_rules(schema: Schema, value: Any) -> list[UnevaluatedRule]:
    """Those that apply to this value."""
    return [each for each in _outcomes(schema, value, ()) if isinstance(each, UnevaluatedRule)]


def compiles(rule: CelRule) -> bool:
    return isinstance(_program(rule.text), Program)


def uncompilable_rules(schema: Schema, path: Path = ()) -> Iterator[UnevaluatedRule]:
    """Those that can be evaluated on no value."""
    outline = _outline(schema)
    for rule in outline.rules:
        program = _program(rule.text)
        if isinstance(program, CelError):
            yield UnevaluatedRule(path, rule, str(program))
    for segment, child in outline.children.items():
        yield from uncompilable_rules(child, (*path, segment))


@dataclass(frozen=True)
class _Outline:
    rules: list[CelRule]
    children: dict[Segment, Schema]
    """Only those with a rule at or under them."""


_outlines: WeakKeyDictionary[Schema, _Outline] = WeakKeyDictionary()


def _outline(schema: Schema) -> _Outline:
    if schema not in _outlines:
        children = schema.children
        if schema.is_resource:
            # A CRD may put rules on `metadata.name`, which `Schema` leaves out.
            children = children | {"metadata": Schema(dig(schema.raw, "properties", "metadata"))}
        _outlines[schema] = _Outline(
            [rule for rule in rules_of(schema) if rule.runs_on_create],
            {segment: child for segment, child in children.items() if has_rules(child)},
        )
    return _outlines[schema]


def _outcomes(schema: Schema, value: Any, place: Place) -> Iterator[BrokenRule | UnevaluatedRule]:
    if value is None:
        return
    outline = _outline(schema)
    for rule in outline.rules:
        if outcome := _outcome(rule, schema, value, place):
            yield outcome
    if isinstance(value, dict):
        for name, item in value.items():
            if child := outline.children.get(name if name in schema.properties else Every.VALUE):
                yield from _outcomes(child, item, (*place, name))
    elif isinstance(value, list) and (child := outline.children.get(Every.ITEM)):
        for index, item in enumerate(value):
            yield from _outcomes(child, item, (*place, index))


def _outcome(rule: CelRule, schema: Schema, value: Any, place: Place) -> BrokenRule | UnevaluatedRule | None:
    program = _program(rule.text)
    if isinstance(program, CelError):
        return UnevaluatedRule(place, rule, str(program))
    try:
        # Only a rule with `optionalOldSelf` reads the old value here, and a new object has none.
        result = program.evaluate({"self": typed(value, schema, is_strict=True), "oldSelf": ()})
    except NoOverload as error:
        # The apiserver checks a rule's types when it takes the CRD, as far as the schema gives them.
        if all(node.type for _, node in schema.walk()):
            return UnevaluatedRule(place, rule, str(error))
        return BrokenRule(place, rule, str(error))
    except CannotEvaluate as error:
        return UnevaluatedRule(place, rule, str(error))
    except ValueError as error:
        return BrokenRule(place, rule, str(error))
    if not isinstance(result, bool):
        return UnevaluatedRule(place, rule, "its result is not true or false")
    return None if result else BrokenRule(place, rule)


@lru_cache(maxsize=4096)
def _program(text: str) -> Program | CelError:
    """The error is returned, so that it is cached too."""
    try:
        return Program(text, {"self": "any", "oldSelf": "any"})
    except CelError as error:
        return error
