"""Rewriting the junctors `allOf`, `anyOf`, `oneOf` and `not`, which in v1 may only constrain values.

A rewritten junctor never refuses a value that the original accepted.
"""

from enum import Enum, auto

from crdbridge.v1beta1.json_types import NUMBER, Types, container_type, type_of
from crdbridge.v1beta1.rewritten_crd import SchemaLocation
from crdbridge.v1beta1.schema_keywords import (
    EXTENSIONS,
    JUNCTORS,
    branches,
    children,
    keys_of,
    nodes,
)
from crdbridge_converters.schema.node import CEL, EMBEDDED, TYPES, types_of
from crdbridge_converters.schema.paths import Every
from crdbridge_converters.values import Object, canonical, clone

_PROSE = ("title", "description", "default", "nullable")
_NUMERIC_FORMATS = ("int32", "int64", "float", "double")
# A bound applies only to its own type, so only the other types pass one that nothing can meet.
_TYPE_AS_BOUNDS: dict[str, Object] = {
    "string": {"not": {"minLength": 1, "maxLength": 0}},
    "array": {"not": {"minItems": 1, "maxItems": 0}},
    "object": {"not": {"minProperties": 1, "maxProperties": 0}},
    "number": {"not": {"minimum": 1, "maximum": 0}},
    "integer": {"not": {"minimum": 1, "maximum": 0}, "multipleOf": 1},
    "boolean": {"enum": [True, False]},
}


class _Meaning(Enum):
    """What a rewritten schema accepts, compared with the original."""

    SAME = auto()
    LOOSER = auto()


def rewrite_junctors(node: Object, location: SchemaLocation) -> None:
    """For a node that is structural already, apart from its junctors."""
    _rewrite_junctors(node, node, location)
    inside = (each for _, branch in branches(node) for each, _ in nodes(branch, location))
    if any(each == test.get("not") for each in inside for test in _TYPE_AS_BOUNDS.values()):
        location.note("v1 has no type inside a junctor, so each is written as bounds that check the same")


def _rewrite_junctors(node: Object, structural: Object, location: SchemaLocation) -> _Meaning:
    """`structural` is the node outside any junctor that governs the same values."""
    meaning = _Meaning.SAME
    for junctor in JUNCTORS:
        schemas = node.get(junctor) or []
        if not schemas or (junctor != "allOf" and _only_repeats_type(junctor, schemas, types_of(structural))):
            node.pop(junctor, None)
            continue
        meanings = [
            _rewrite_branch(branch, structural, location.child(junctor, index))
            for index, branch in enumerate(schemas)
        ]
        if _Meaning.LOOSER in meanings:
            meaning = _Meaning.LOOSER
        if junctor == "oneOf" and _Meaning.LOOSER in meanings:
            location.note("oneOf becomes anyOf, since its branches may now overlap", junctor)
            _add_constraint(node, {"anyOf": node.pop(junctor)})
        elif _accepts_everything(junctor, schemas):
            del node[junctor]
    # A looser schema under `not` would refuse more.
    if "not" in node and _rewrite_branch(node["not"], structural, location.child("not")) is _Meaning.LOOSER:
        location.note("v1 cannot express this `not`, so it is dropped", "not")
        del node["not"]
        meaning = _Meaning.LOOSER
    return meaning


def _accepts_everything(junctor: str, schemas: list[Object]) -> bool:
    is_empty = [not schema for schema in schemas]
    return (junctor == "allOf" and all(is_empty)) or (junctor == "anyOf" and any(is_empty))


def _only_repeats_type(junctor: str, found: list[Object], enforced: Types) -> bool:
    if any(branch.keys() - {"type", *_PROSE} for branch in found):
        return False
    counts = [sum(name in types_of(branch) for branch in found) for name in enforced]
    return all(counts) and (junctor == "anyOf" or set(counts) == {1})


def _add_constraint(node: Object, constraint: Object) -> None:
    if node.keys() & constraint.keys():
        node.setdefault("allOf", []).append(constraint)
    else:
        node.update(constraint)


def _rewrite_branch(branch: Object, structural: Object, location: SchemaLocation) -> _Meaning:
    wanted = types_of(branch)
    meanings = [
        _rewrite_junctors(branch, structural, location),
        _drop_forbidden_keywords(branch, structural, location),
        _rewrite_children(branch, structural, location),
    ]
    _require_type(branch, wanted, types_of(structural))
    return _Meaning.LOOSER if _Meaning.LOOSER in meanings else _Meaning.SAME


def _drop_forbidden_keywords(branch: Object, structural: Object, location: SchemaLocation) -> _Meaning:
    meaning = _Meaning.SAME
    for key, checks_nothing in (("additionalProperties", True), (EMBEDDED, False), (CEL, False)):
        value = branch.get(key, {})
        if value not in ({}, checks_nothing) and canonical(value) != canonical(structural.get(key)):
            location.note(f"v1 has no {key} inside a junctor, so it is no longer checked", key)
            meaning = _Meaning.LOOSER
    for key in ("type", "additionalProperties", *_PROSE, *EXTENSIONS):
        branch.pop(key, None)
    if branch.get("format") in _NUMERIC_FORMATS:
        del branch["format"]
    return meaning


def _rewrite_children(branch: Object, structural: Object, location: SchemaLocation) -> _Meaning:
    meaning = _Meaning.SAME
    declared = children(structural)
    for segment, child in children(branch).items():
        here = location.child(*keys_of(segment), segment=segment)
        if segment in declared and segment != "metadata":
            if _rewrite_branch(child, declared[segment], here) is _Meaning.LOOSER:
                meaning = _Meaning.LOOSER
        else:
            if child and container_type(segment) in types_of(structural):
                here.note("v1 cannot check this field inside a junctor, so that is dropped")
                meaning = _Meaning.LOOSER
            child.clear()
        if not child:
            if segment is Every.ITEM:
                del branch["items"]
            else:
                del branch["properties"][segment]
    if not branch.get("properties"):
        branch.pop("properties", None)
    return meaning


def _require_type(branch: Object, wanted: Types, enforced: Types) -> None:
    """Check with bounds what the branch's `type` checked, unless no other type can reach it."""
    possible = enforced & TYPES
    if branch.get("enum"):
        possible = enforced & frozenset(map(type_of, branch["enum"]))
    if possible <= wanted:
        return
    any_number_will_do = "integer" in wanted and ("number" in wanted or "number" not in possible)
    if any_number_will_do:
        wanted = (wanted - NUMBER) | {"number"}
    tests = [clone(_TYPE_AS_BOUNDS[name]) for name in sorted(wanted)]
    _add_constraint(branch, tests[0] if len(tests) == 1 else {"anyOf": tests})
