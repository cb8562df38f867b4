"""Judging a value by a schema as the apiserver does."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import jsonschema_rs
import re2

from crdbridge_converters.schema.cel_rules import broken_rules, has_rules
from crdbridge_converters.schema.embedded import problems_in
from crdbridge_converters.schema.formats import FORMATS, NOT_ALWAYS_ENFORCED, NUMBER_RANGES, format_of
from crdbridge_converters.schema.node import CEL, EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, TYPES, Schema
from crdbridge_converters.schema.numbers import cut, is_exact, meets
from crdbridge_converters.schema.pruning import as_decoded
from crdbridge_converters.values import INT32, Object, Place, canonical, dig, show

_COPIED = {"minimum", "maximum", "uniqueItems"} | {
    bound + what for bound in ("min", "max") for what in ("Length", "Items", "Properties")
}
_PRESENCE = {"required", "minProperties", "oneOf", "anyOf"}
_NUMBER_FORMAT = "number format"
_LIMITS = {f"cut {keyword}": keyword for keyword in ("minimum", "maximum", "multipleOf")}
"""Our own keywords, for the limits that the apiserver does not apply as JSON Schema does."""
_STOP_CEL = {"type", "format", "required", "enum", "maxLength", "maxItems", "maxProperties"}
"""The apiserver evaluates no CEL rule on an object that breaks one of these."""
_UNSET, _UNREACHABLE = object(), object()
_QUIET = re2.Options()
_QUIET.log_errors = False


@dataclass(frozen=True)
class Violation:
    place: Place
    keyword: str
    """The schema keyword that is broken, such as `type`, `enum` or `required`."""
    message: str


@lru_cache(maxsize=4096)
def matches(pattern: str, text: str) -> bool:
    """Patterns are Go's. One that RE2 cannot read is the apiserver's to refuse, and matches here."""
    try:
        return re2.search(pattern, text, _QUIET) is not None
    except re2.error:
        return True


def is_pattern(pattern: str) -> bool:
    try:
        re2.compile(pattern, _QUIET)
    except re2.error:
        return False
    return True


class _Pattern:
    def __init__(self, _parent: Any, pattern: str, _path: Any) -> None:
        self._pattern = bytes.fromhex(pattern).decode()

    def validate(self, value: Any) -> None:
        if isinstance(value, str) and not matches(self._pattern, value):
            raise ValueError(f"does not match the pattern {show(self._pattern)}")


class _NumberFormat:
    def __init__(self, _parent: Any, type_and_format: list[str], _path: Any) -> None:
        type, self._format = type_and_format
        self._least, self._most = NUMBER_RANGES[type, self._format]

    def validate(self, value: Any) -> None:
        if isinstance(value, int | float) and not self._least <= value <= self._most:
            raise ValueError(f"does not fit in format {self._format}")


class _Limit:
    def __init__(self, _parent: Any, arguments: list[Any], _path: Any) -> None:
        *self._limit, self._partial = arguments

    def validate(self, value: Any) -> None:
        if type(value) not in (int, float) or meets(value, *self._limit):
            return
        keyword, limit, _ = self._limit
        if not meets(value, *self._limit, cuts=False):
            raise ValueError(f"breaks {keyword}: {show(limit)}")
        if not self._partial:
            raise ValueError(f"breaks {keyword}: {show(limit)}, which the apiserver cuts to {cut(limit)}")


class _Embedded:
    def __init__(self, _parent: Any, _value: bool, _path: Any) -> None:
        pass

    def validate(self, value: Any) -> None:
        if isinstance(value, dict) and any(problems_in(value)):
            raise ValueError("is not a valid resource")


class _ListType:
    def __init__(self, _parent: Any, keys: list[str], _path: Any) -> None:
        self._keys = keys

    def validate(self, value: Any) -> None:
        if isinstance(value, list):
            identities = {canonical([dig(item, key) for key in self._keys] or item) for item in value}
            if len(identities) < len(value):
                raise ValueError(f"has two items with the same {', '.join(self._keys) or 'value'}")


def _json_schema(raw: Any, partial: bool) -> Object:
    """Draft 4, from Kubernetes' dialect."""
    if not isinstance(raw, dict):
        return {}
    raw = {
        key: value for key, value in raw.items() if value is not None and not (partial and key in _PRESENCE)
    }
    schema = {key: raw[key] for key in _COPIED & raw.keys()}
    types = ["integer", "string"] if raw.get(INT_OR_STRING) else [*TYPES & {raw.get("type")}]
    if types:
        schema["type"] = [*types, "null"] if raw.get("nullable") else types
    elif format_of(raw) in (*FORMATS, "password") and not partial:
        schema["type"] = ["string", "array", "null"]
    if "pattern" in raw:
        # In hex, since the validator refuses a pattern outside its own dialect even when we run it.
        schema["pattern"] = str(raw["pattern"]).encode().hex()
    if raw.get("enum"):
        # The apiserver never finds a null among them.
        listed = [value for value in raw["enum"] if partial or value is not None] or raw["enum"]
        schema["enum"] = list({canonical(value): value for value in listed}.values())
    if raw.get("required"):
        schema["required"] = list(dict.fromkeys(map(str, raw["required"])))
    for ours, keyword in _LIMITS.items():
        exclusive = raw.get(f"exclusive{keyword.title()}") is True
        if keyword in raw and (keyword == "multipleOf" or not is_exact(raw[keyword])):
            schema.pop(keyword, None)
            schema[ours] = [keyword, raw[keyword], exclusive, partial]
        elif keyword in raw and exclusive:
            schema[f"exclusive{keyword.title()}"] = True
    if raw.get(EMBEDDED) is True and not partial:
        schema[EMBEDDED] = True
    # Carry restores only what a partial check accepts, so that must not refuse what some apiserver stores.
    if format_of(raw) in FORMATS and not (partial and format_of(raw) in NOT_ALWAYS_ENFORCED):
        schema["format"] = format_of(raw)
    if (raw.get("type"), format_of(raw)) in NUMBER_RANGES and not partial:
        schema[_NUMBER_FORMAT] = [raw["type"], format_of(raw)]
    if raw.get(LIST_TYPE) in ("map", "set"):
        schema[LIST_TYPE] = raw.get(LIST_KEYS) or []
    if "properties" in raw:
        schema["properties"] = {
            name: _json_schema(child, partial) for name, child in raw["properties"].items()
        }
    for key in ("items", "additionalProperties", "not"):
        if isinstance(raw.get(key), dict):
            schema[key] = _json_schema(raw[key], partial and key != "not")
    for key in ("allOf", "anyOf", "oneOf"):
        if raw.get(key):
            schema[key] = [_json_schema(branch, partial) for branch in raw[key]]
    return _passing_null(schema) if raw.get("nullable") else schema


def _passing_null(schema: Object) -> Object:
    """The apiserver judges a null by `type` and `enum` alone."""
    null, others = {"type": "null"}, {"type": sorted(TYPES)}
    if "not" in schema:
        schema["not"] = others | schema["not"]
    for key in schema.keys() & {"anyOf", "oneOf"}:
        schema[key] = [*(others | branch for branch in schema[key]), null]
    for branch in schema.get("allOf", ()):
        if "enum" in branch:
            branch["enum"] = [*branch["enum"], None]
    return schema


_KEYWORDS: dict[str, Any] = {
    "pattern": _Pattern,
    _NUMBER_FORMAT: _NumberFormat,
    LIST_TYPE: _ListType,
    EMBEDDED: _Embedded,
    **dict.fromkeys(_LIMITS, _Limit),
}
_validators: WeakKeyDictionary[Schema, dict[bool, Any]] = WeakKeyDictionary()


def _validator(schema: Schema, partial: bool) -> Any:
    built = _validators.setdefault(schema, {})
    if partial not in built:
        built[partial] = jsonschema_rs.Draft4Validator(
            _json_schema(schema.raw, partial),
            formats=FORMATS,
            validate_formats=True,
            keywords=_KEYWORDS,
        )
    return built[partial]


def accepts(schema: Schema, value: Any) -> bool:
    """For a part of an object, which may lack what the whole must have."""
    return bool(_validator(schema, partial=True).is_valid(as_decoded(schema, value)))


def scalar_check(schema: Schema) -> Callable[[Any], bool]:
    """`accepts`, with its lookups done beforehand."""
    is_valid = _validator(schema, partial=True).is_valid
    return lambda value: is_valid(as_decoded(None, value) if type(value) is float else value)


def violations(schema: Schema, value: Any, *, partial: bool = False) -> list[Violation]:
    """Everything wrong with a value. Defaults are the caller's to apply, and undeclared fields to find."""
    found = keyword_violations(schema, value, partial=partial)
    if partial or not has_rules(schema) or any(each.keyword in _STOP_CEL for each in found):
        return found
    broken = broken_rules(schema, as_decoded(schema, value))
    return found + [Violation(each.place, CEL, each.message) for each in broken]


def keyword_violations(schema: Schema, value: Any, *, partial: bool = False) -> list[Violation]:
    """`violations`, apart from those of CEL rules."""
    found = []
    for error in _validator(schema, partial).iter_errors(as_decoded(schema, value)):
        place, keyword = tuple(error.instance_path), str(error.schema_path[-1])
        if keyword == "required":
            found.append(Violation((*place, error.kind.property), keyword, "is required"))
            continue
        if keyword == EMBEDDED:
            found += [Violation((*place, *below), keyword, why) for below, why in problems_in(error.instance)]
            continue
        subject = "" if isinstance(error.instance, dict | list) else f"{show(error.instance)} "
        if keyword in _KEYWORDS:
            reason = error.message
        elif keyword in ("allOf", "anyOf", "oneOf"):
            reason = f"breaks {keyword}"
        else:
            limit = dig(schema.raw, *error.schema_path)
            reason = f"breaks {keyword}" + ("" if limit is None else f": {show(limit)}")
        found.append(Violation(place, _LIMITS.get(keyword, keyword), subject + reason))
    return found


def scale_violations(scale: Object, obj: Object) -> list[Violation]:
    """What a version's `scale` subresource asks of its objects. Every write is judged, of whatever field."""
    found = []
    for setting in ("specReplicasPath", "statusReplicasPath", "labelSelectorPath"):
        place = tuple(str(scale.get(setting)).removeprefix(".").split("."))
        value: Any = obj
        for name in place:
            if type(value) is dict:
                value = value.get(name, _UNSET)
            else:
                value = _UNSET if value is None or value is _UNSET else _UNREACHABLE
        if value is _UNSET:
            continue
        if setting == "labelSelectorPath":
            fits, wanted = type(value) is str, "a string"
        else:
            fits, wanted = type(value) is int and 0 <= value <= INT32[-1], f"an integer from 0 to {INT32[-1]}"
        if not fits:
            found.append(
                Violation(place, "the scale subresource", f"must be {wanted} for the scale subresource")
            )
    return found
