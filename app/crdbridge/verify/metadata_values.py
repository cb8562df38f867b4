"""The labels, annotations and names worth trying. No schema lists them, or says what they may hold."""

import re
from collections.abc import Iterator
from typing import Any

from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.metadata import PARTS, problem_with
from crdbridge_converters.schema.paths import Path

_MAX_KEYS = 10
_JSON_TEXTS = ("{}", '{"a":"a"}', "[]", '["a"]', "null")
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def entries_named(constants: list[Any], field_names: set[Any]) -> Iterator[Path]:
    """The labels and annotations that a function with these constants may read."""
    for part in PARTS:
        if part in constants:
            keys = [each for each in constants if each not in field_names and _is_key(part, each)]
            # A key is most often written with a prefix, as in example.com/name.
            for key in sorted(keys, key=lambda key: ("/" not in key, "." not in key))[:_MAX_KEYS]:
                yield "metadata", part, key


def _is_key(part: str, key: Any) -> bool:
    if not isinstance(key, str) or key in ("metadata", *PARTS) or key.startswith(PREFIX):
        return False
    return problem_with(part, key, "") is None


def can_be_generated(path: Path) -> bool:
    """The rest of `metadata` is the apiserver's to write."""
    match path:
        case ("metadata", "labels" | "annotations" as part, str(key)):
            return _is_key(part, key)
        case ("metadata", part, *_):
            return part in (*PARTS, "name", "namespace")
    return path[0] not in ("apiVersion", "kind", "metadata")


def accepted_values(path: Path, values: list[Any]) -> list[Any]:
    """Of the values for a field, those that the apiserver takes. An annotation often holds JSON too."""
    match path:
        case ("metadata", "annotations", _):
            return list(dict.fromkeys([*values, *_JSON_TEXTS]))
        case ("metadata", "labels", _):
            return [value for value in values if problem_with("labels", "a", value) is None]
        case ("metadata", "name" | "namespace"):
            return [value for value in values if _NAME.fullmatch(value)]
    return values
