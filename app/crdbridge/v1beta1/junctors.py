"""`allOf`, `anyOf`, `oneOf` and `not` as v1 wants them: about values alone. None becomes stricter."""

from crdbridge.v1beta1.json_types import NUMBER, Types, type_of
from crdbridge.v1beta1.keywords import (
    EXTENSIONS,
    JUNCTORS,
    branches,
    children,
    keys_of,
    nodes,
)
from crdbridge.v1beta1.rewritten_crd import Spot
from crdbridge_converters.schema.node import CEL, EMBEDDED, TYPES, types_of
from crdbridge_converters.schema.paths import Every
from crdbridge_converters.values import Object, canonical, clone

_PROSE = ("title", "description", "default", "nullable")
_NUMERIC_FORMATS = ("int32", "int64", "float", "double")
# A bound applies only to its own type, so only the other types pass one that nothing can meet.
_IS: dict[str, Object] = {
    "string": {"not": {"minLength": 1, "maxLength": 0}},
    "array": {"not": {"minItems": 1, "maxItems": 0}},
    "object": {"not": {"minProperties": 1, "maxProperties": 0}},
    "number": {"not": {"minimum": 1, "maximum": 0}},
    "integer": {"not": {"minimum": 1, "maximum": 0}, "multipleOf": 1},
    "boolean": {"enum": [True, False]},
}


def restate(node: Object, spot: Spot) -> None:
    """For a node that is structural already, apart from its junctors."""
    _restate(node, node, spot)
    inside = (each for _, branch in branches(node) for each, _ in nodes(branch, spot))
    if any(each == test.get("not") for each in inside for test in _IS.values()):
        spot.note("v1 has no type inside a junctor, so each is written as bounds that check the same")


def _restate(node: Object, shape: Object, spot: Spot) -> bool:
    """`shape` is the structural node that governs the same values. False if the result accepts more."""
    exact = True
    for junctor in JUNCTORS:
        found = node.get(junctor) or []
        if not found or (junctor != "allOf" and _only_repeats_type(junctor, found, types_of(shape))):
            node.pop(junctor, None)
            continue
        kept = [_branch(each, shape, spot.down(junctor, index)) for index, each in enumerate(found)]
        exact &= all(kept)
        if junctor == "oneOf" and not all(kept):
            spot.note("oneOf becomes anyOf, since its branches may now overlap", junctor)
            _add(node, {"anyOf": node.pop(junctor)})
        elif (junctor == "allOf" and not any(found)) or (junctor == "anyOf" and not all(found)):
            del node[junctor]
    if "not" in node and not _branch(node["not"], shape, spot.down("not")):
        spot.note("v1 cannot express this `not`, so it is dropped", "not")
        del node["not"]
        exact = False
    return exact


def _only_repeats_type(junctor: str, found: list[Object], enforced: Types) -> bool:
    if any(branch.keys() - {"type", *_PROSE} for branch in found):
        return False
    counts = [sum(name in types_of(branch) for branch in found) for name in enforced]
    return all(counts) and (junctor == "anyOf" or set(counts) == {1})


def _add(node: Object, constraint: Object) -> None:
    if node.keys() & constraint.keys():
        node.setdefault("allOf", []).append(constraint)
    else:
        node.update(constraint)


def _branch(branch: Object, shape: Object, spot: Spot) -> bool:
    exact, wanted = _restate(branch, shape, spot), types_of(branch)
    for key in ("additionalProperties", EMBEDDED, CEL):
        if branch.get(key, {}) not in ({}, key == "additionalProperties") and not _repeats(
            branch, shape, key
        ):
            spot.note(f"v1 has no {key} inside a junctor, so it is no longer checked", key)
            exact = False
    for key in ("type", "additionalProperties", *_PROSE, *EXTENSIONS):
        branch.pop(key, None)
    if branch.get("format") in _NUMERIC_FORMATS:
        del branch["format"]
    shapes = children(shape)
    for segment, child in children(branch).items():
        here = spot.down(*keys_of(segment), segment=segment)
        possible = ("array" if segment is Every.ITEM else "object") in types_of(shape)
        if segment in shapes and segment != "metadata":
            exact &= _branch(child, shapes[segment], here)
        else:
            if possible and child:
                here.note("v1 cannot check this field inside a junctor, so that is dropped")
                exact = False
            child.clear()
        if not child:
            del (branch if segment is Every.ITEM else branch["properties"])[keys_of(segment)[-1]]
    if not branch.get("properties"):
        branch.pop("properties", None)
    _require_type(branch, wanted, types_of(shape))
    return exact


def _repeats(branch: Object, shape: Object, key: str) -> bool:
    return canonical(branch[key]) == canonical(shape.get(key))


def _require_type(branch: Object, wanted: Types, enforced: Types) -> None:
    possible = enforced & (frozenset(map(type_of, branch["enum"])) if branch.get("enum") else TYPES)
    if possible <= wanted:
        return
    whole = "integer" in wanted and ("number" in wanted or "number" not in possible)
    names = sorted((wanted - NUMBER) | {"number"} if whole else wanted)
    tests = [clone(_IS[name]) for name in names]
    _add(branch, tests[0] if len(tests) == 1 else {"anyOf": tests})
