"""Evaluating a schema's CEL rules as the apiserver does when an object is created."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from crdbridge_converters.cel.runtime import CannotEvaluate, CelError, NoOverload, Program
from crdbridge_converters.schema.cel_functions import FUNCTIONS, go_functions, rewritten
from crdbridge_converters.schema.cel_text import CelRule, cel_names, rules_of
from crdbridge_converters.schema.formats import parse_formatted_duration
from crdbridge_converters.schema.node import ANYTHING, LIST_TYPE, Schema
from crdbridge_converters.schema.paths import Every, Path, Segment
from crdbridge_converters.values import Place, dig, show


@dataclass(frozen=True)
class _Call:
    """A duration or a timestamp. The library takes neither inside a map or a list, so CEL must make it."""

    function: str
    argument: str


@dataclass(frozen=True)
class CelValue:
    expression: str
    """Builds the value from the variable `parts`. Values of one shape share it, and so are compiled once."""
    parts: list[Any]


def cel_value(schema: Schema, value: Any) -> CelValue:
    """As a rule sees it: with escaped names, and the types that its schema gives. Raises CannotEvaluate."""
    parts: list[Any] = []
    return CelValue(_expression(_typed(schema, value), parts), parts)


def _typed(schema: Schema, value: Any) -> Any:
    if isinstance(value, dict):
        return _typed_fields(schema, value)
    if isinstance(value, list):
        return [_typed(schema.items or ANYTHING, item) for item in value]
    if isinstance(value, str):
        return _typed_string(schema.raw.get("format"), value)
    if schema.type == "number" and value is not None:
        return float(value)
    return value


def _typed_fields(schema: Schema, fields: dict[str, Any]) -> dict[str, Any]:
    typed = {}
    for name, value in fields.items():
        if name not in schema.properties:
            typed[name] = _typed(schema.values or ANYTHING, value)
        elif value is not None:
            typed |= dict.fromkeys(cel_names(name), _typed(schema.properties[name], value))
    return typed


def _typed_string(format: str | None, text: str) -> Any:
    if "\0" in text:
        raise CannotEvaluate("the CEL library cuts a string at a NUL character")
    if format == "duration":
        return _Call("duration", f"{parse_formatted_duration(text)}ns")
    if format == "date":
        return _Call("timestamp", f"{text}T00:00:00Z")
    if format == "date-time":
        return _Call("timestamp", text)
    if format == "byte":
        return base64.b64decode(text)
    return text


def _has_call(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_call, value.values()))
    return any(map(_has_call, value)) if isinstance(value, list) else isinstance(value, _Call)


def _expression(value: Any, parts: list[Any]) -> str:
    if not _has_call(value):
        parts.append(value)
        return f"parts[{len(parts) - 1}]"
    if isinstance(value, _Call):
        return f"dyn({value.function}({_expression(value.argument, parts)}))"
    if isinstance(value, list):
        return f"dyn([{','.join(_expression(item, parts) for item in value)}])"
    entries = (f"{_expression(key, parts)}:{_expression(item, parts)}" for key, item in value.items())
    return f"dyn({{{','.join(entries)}}})"


_SHOWN_LENGTH = 200
_WHOLE = "parts[0]"
_FUNCTIONS = (*FUNCTIONS, *go_functions())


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
    return isinstance(_program(rule, _WHOLE), Program)


def uncompilable_rules(schema: Schema, path: Path = ()) -> Iterator[UnevaluatedRule]:
    """Those that can be evaluated on no value."""
    outline = _outline(schema)
    for rule in outline.rules:
        program = _program(rule, _WHOLE)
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
    if rule.fields_read is not None and schema.properties and isinstance(value, dict):
        value = {name: item for name, item in value.items() if rule.fields_read & cel_names(name)}
    try:
        given = cel_value(schema, value)
        program = _program(rule, given.expression)
        if isinstance(program, CelError):
            return UnevaluatedRule(place, rule, str(program))
        result = program.evaluate({"parts": given.parts})
    except NoOverload as error:
        # The apiserver checks a rule's types when it takes the CRD, as far as the schema gives them.
        if all(node.type for _, node in schema.walk()):
            return UnevaluatedRule(place, rule, str(error))
        return BrokenRule(place, rule, str(error))
    except CannotEvaluate as error:
        return UnevaluatedRule(place, rule, str(error))
    except CelError as error:
        return BrokenRule(place, rule, str(error))
    except ValueError:
        return UnevaluatedRule(place, rule, "a value that it reads breaks its format")
    if not isinstance(result, bool):
        return UnevaluatedRule(place, rule, "its result is not true or false")
    if not result and _compares_unordered_lists(rule, schema):
        return UnevaluatedRule(place, rule, "it compares or joins lists of type set or map")
    return None if result else BrokenRule(place, rule)


def _compares_unordered_lists(rule: CelRule, schema: Schema) -> bool:
    """The apiserver ignores their order, and merges their items. The library knows only plain lists."""
    if not (names := rule.compared_names):
        return False
    paths = (path for path, node in schema.walk() if node.raw.get(LIST_TYPE) in ("set", "map"))
    return any(names & cel_names(name) for path in paths for name in ("self", *path) if isinstance(name, str))


@lru_cache(maxsize=4096)
def _program(rule: CelRule, self_expression: str) -> Program | CelError:
    """The error is returned, so that it is cached too."""
    text = rewritten(rule)
    try:
        if rule.optional_old_self:
            text = f"cel.bind(oldSelf, dyn(optional.none()), {text}\n)"
        return Program(f"cel.bind(self, {self_expression}, {text}\n)", {"parts": "any"}, _FUNCTIONS)
    except CelError as error:
        # Its position is in the text that was built here, which the user has not seen.
        return CelError(error.problem)
