"""What the apiserver does to a field marked `x-kubernetes-embedded-resource`.

It reads `apiVersion`, `kind` and `metadata` into Go's types and writes them out again, on every read and
write. That drops unknown and empty fields and respells times. A value of another type fails the request.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import jsonschema_rs

from crdbridge_converters.metadata import ANNOTATIONS_LIMIT, PARTS, problem_with, size_of
from crdbridge_converters.values import INT64, Object, Place, dig, same

_STRING, _BOOLEAN = {"type": "string"}, {"type": "boolean"}
_TEXT = _STRING | {"minLength": 1}
_STRINGS = {"type": "object", "minProperties": 1, "additionalProperties": _STRING}
_INTEGER = {"type": "integer", "minimum": INT64[0], "maximum": INT64[-1]}
_TIME = _STRING | {"format": "date-time", "pattern": "^[0-9-]{10}T[0-9:]{6}[0-5][0-9]Z$"}
_ZERO_TIME = "0001-01-01T00:00:00Z"
_TIME_NOT_ZERO = _TIME | {"not": {"enum": [_ZERO_TIME]}}
_OWNER_NAMES = ["apiVersion", "kind", "name", "uid"]


def _list_of(items: Object) -> Object:
    return {"type": "array", "minItems": 1, "items": items}


def _object_of(properties: Object) -> Object:
    return {"type": "object", "properties": properties}


_OWNER = dict.fromkeys(_OWNER_NAMES, _STRING) | {"controller": _BOOLEAN, "blockOwnerDeletion": _BOOLEAN}
_MANAGER = dict.fromkeys(("manager", "operation", "apiVersion", "fieldsType", "subresource"), _TEXT) | {
    "time": _TIME_NOT_ZERO,
    "fieldsV1": {"x-kubernetes-preserve-unknown-fields": True, "not": {"enum": [None]}},
}
_METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace", "selfLink", "uid", "resourceVersion"), _TEXT),
    **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), _TIME_NOT_ZERO),
    **dict.fromkeys(PARTS, _STRINGS),
    "generation": _INTEGER | {"not": {"enum": [0]}},
    "deletionGracePeriodSeconds": _INTEGER,
    "finalizers": _list_of(_STRING),
    "ownerReferences": _list_of(_object_of(_OWNER) | {"required": _OWNER_NAMES}),
    "managedFields": _list_of(_object_of(_MANAGER)),
}
_UNCHANGED = _object_of({"apiVersion": _STRING, "kind": _STRING, "metadata": _object_of(_METADATA)})
"""A schema of the values that come out as they went in."""
_VALIDATOR = jsonschema_rs.Draft4Validator(_UNCHANGED, validate_formats=True)
_ZEROS = {"string": "", "integer": 0, "array": [], "object": {}}
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def implicit_fields(declared: Object, implicit: Object = _UNCHANGED) -> Object:
    """The fields that every embedded resource has, with what its own schema adds, such as a default."""
    fields = {}
    for name, raw in implicit["properties"].items():
        own = dig(declared, "properties", name) or {}
        fields[name] = {key: value for key, value in own.items() if not _keeps_more(key)} | raw
        if "properties" in raw:
            fields[name]["properties"] = implicit_fields(own, raw)
    return fields


def _keeps_more(keyword: str) -> bool:
    return keyword in ("x-kubernetes-preserve-unknown-fields", "additionalProperties", "nullable")


def altered_fields(resource: Object) -> list[Place]:
    """The known fields that the apiserver would drop, respell or fail on. A list counts as one value."""
    errors = _VALIDATOR.iter_errors(
        {name: resource[name] for name in _UNCHANGED["properties"] if name in resource}
    )
    found = {tuple(takewhile(lambda step: type(step) is str, _place_of(error))) for error in errors}
    for part in PARTS:
        entries = {place for place in found if place[:-1] == ("metadata", part)}
        if entries and len(entries) == len(resource["metadata"][part]):
            found = found - entries | {("metadata", part)}  # It would be left empty.
    return sorted(found)


def _place_of(error: Any) -> Place:
    """The validator gives a key of digits as a number."""
    path = error.instance_path
    return (*path[:2], *map(str, path[2:])) if len(path) > 2 and path[1] in PARTS else tuple(path)


def is_empty(raw: Object, value: Any) -> bool:
    """Of an altered field: does it hold nothing? The apiserver then drops it without an error."""
    zero = _ZERO_TIME if raw.get("format") == "date-time" else _ZEROS.get(raw.get("type", ""))
    return value is None or same(value, zero)


def _schema_at(place: Place) -> Object:
    return dig(_UNCHANGED, *(step for name in place for step in ("properties", name))) or _STRING


def problems_in(resource: Object) -> Iterator[tuple[Place, str]]:
    """Why the apiserver would refuse to write it. Each reason reads on from its place."""
    altered = {place: dig(resource, *place) for place in altered_fields(resource)}
    if malformed := [place for place, value in altered.items() if not is_empty(_schema_at(place), value)]:
        yield from ((place, "is not as Kubernetes writes this field") for place in malformed)
        return
    if not _version_in(resource.get("apiVersion") or "", required=False):
        yield ("apiVersion",), "is required in an embedded resource, as `version` or `group/version`"
    kind = (resource.get("kind") or "").lower()
    if not _DNS_LABEL.fullmatch(kind) or kind[0].isdigit():
        yield ("kind",), "is required in an embedded resource, as a name that starts with a letter"
    metadata = {name: value for name, value in (resource.get("metadata") or {}).items() if value}
    yield from ((("metadata", name), reason) for name, reason in _metadata_problems(metadata))


def _version_in(api_version: str, required: bool) -> bool:
    return bool(api_version.rpartition("/")[2] if required else api_version) and api_version.count("/") < 2


def _metadata_problems(metadata: Object) -> Iterator[tuple[str, str]]:
    for name in ("name", "generateName"):
        if re.search("[/%]", metadata.get(name, "")) or (
            name == "name" and metadata.get(name) in (".", "..")
        ):
            yield name, "cannot be a part of a URL's path"
    if not _DNS_LABEL.fullmatch(metadata.get("namespace", "default")):
        yield "namespace", "is not a DNS label"
    if metadata.get("generation", 0) < 0:
        yield "generation", "is negative"
    for part in PARTS:
        problems = (problem_with(part, *entry) for entry in metadata.get(part, {}).items())
        yield from ((part, f"is refused: {problem}") for problem in problems if problem)
    if size_of(metadata.get("annotations", {})) > ANNOTATIONS_LIMIT:
        yield "annotations", "is over 256 KiB"
    finalizers = metadata.get("finalizers", ())
    if any(problem_with("labels", name, "") for name in finalizers):
        yield "finalizers", "has a name that could not be a label's key"
    if {"orphan", "foregroundDeletion"} <= set(finalizers):
        yield "finalizers", "has both orphan and foregroundDeletion"
    owners = metadata.get("ownerReferences", ())
    if not all(map(_can_own, owners)) or sum(owner.get("controller", False) for owner in owners) > 1:
        yield "ownerReferences", "has an owner that is incomplete or an Event, or two controllers"
    if not all(map(_is_manager, metadata.get("managedFields", ()))):
        yield "managedFields", "has an unknown operation or fieldsType"


def _can_own(owner: Object) -> bool:
    is_complete = all(owner[name] for name in _OWNER_NAMES) and _version_in(
        owner["apiVersion"], required=True
    )
    return is_complete and (owner["apiVersion"], owner["kind"]) != ("v1", "Event")


def _is_manager(entry: Object) -> bool:
    return entry.get("operation") in ("Apply", "Update") and entry.get("fieldsType") in (None, "FieldsV1")
