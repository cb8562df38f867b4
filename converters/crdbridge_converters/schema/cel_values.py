"""A field's value as a CEL rule sees it: with escaped names, and the types that its schema gives."""

import base64
from dataclasses import dataclass
from typing import Any

from crdbridge_converters.cel.runtime import CannotEvaluate
from crdbridge_converters.schema.cel_text import cel_names
from crdbridge_converters.schema.formats import parse_formatted_duration
from crdbridge_converters.schema.node import ANYTHING, Schema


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
    """Raises CannotEvaluate."""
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
