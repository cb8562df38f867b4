"""Making a schema structural, as v1 demands, without pruning the fields that it used to keep.

In a structural schema every field has a type and is declared outside the junctors: `allOf`, `anyOf`, `oneOf`
and `not`. Those may only constrain values. A rewritten one never refuses a value that the original accepted.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from crdbridge.v1beta1.schema_nodes import (
    EXTENSIONS,
    JUNCTORS,
    NULL,
    NUMBER,
    WHOLE_OR_STRING,
    SchemaLocation,
    Types,
    allowed,
    branches,
    children,
    container_type,
    drop_unusable_list_type,
    keys_of,
    nodes,
    type_of,
)
from crdbridge_converters.schema.node import CEL, EMBEDDED, INT_OR_STRING, PRESERVE, TYPES, types_of
from crdbridge_converters.schema.paths import Every, Segment, render
from crdbridge_converters.values import Object, canonical, clone, show

_RESOURCE_FIELDS = {"apiVersion": "string", "kind": "string", "metadata": "object"}
_NAMES = ("name", "generateName")
_EXAMPLES = 3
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


class ObservedField:
    """The JSON types that one field had in any object, and the same for each field under it."""

    def __init__(self) -> None:
        self.types: set[str] = set()
        self.below: defaultdict[Segment, ObservedField] = defaultdict(ObservedField)

    def add(self, value: Any) -> None:
        self.types.add(type_of(value))
        if isinstance(value, dict):
            for key, item in value.items():
                self.below[key].add(item)
        elif isinstance(value, list):
            for item in value:
                self.below[Every.ITEM].add(item)

    @property
    def fields(self) -> list[str]:
        return [name for name in self.below if isinstance(name, str)]

    def at(self, segment: Segment) -> "ObservedField":
        """The field under this one. For a map's values, all of its fields taken together."""
        if segment is not Every.VALUE:
            return self.below.get(segment) or ObservedField()
        values = ObservedField()
        for name in self.fields:
            values._merge(self.below[name])
        return values

    def _merge(self, other: "ObservedField") -> None:
        self.types |= other.types
        for segment, below in other.below.items():
            self.below[segment]._merge(below)


class _Additional(Enum):
    """What became of a node's `additionalProperties`."""

    UNCHANGED = auto()
    DROPPED_AND_ALLOWED_UNKNOWN = auto()
    DROPPED_AND_REFUSED_UNKNOWN = auto()


def make_structural(root: Object, location: SchemaLocation, observed: ObservedField, prune: bool) -> None:
    if prune and root.get("properties"):
        location.note(
            "unknown fields are now pruned, except in free-form objects and where real data was seen"
        )
        # Controllers write these, so manifests may never show them.
        for name in ("spec", "status"):
            root["properties"].setdefault(name, {})
    _NodeRewriter(clone(root), prune).rewrite(root, [], location, observed)


def _with_branches(node: Object) -> Iterator[Object]:
    yield node
    for _, branch in branches(node):
        yield from _with_branches(branch)


class _NodeRewriter:
    def __init__(self, original: Object, prune: bool) -> None:
        self._original, self._prune = original, prune

    def rewrite(
        self, node: Object, mentions: list[Object], location: SchemaLocation, observed: ObservedField
    ) -> None:
        """`mentions` are what junctors further up say of this node."""
        self._set_type(node, location, observed)
        _drop_keywords_of_other_types(node, location)
        if "default" in node:
            location.note("v1beta1 applied no default here, and v1 will", "default")
        is_resource = not location.path or bool(node.get(EMBEDDED))
        lists_fields = bool(node.get("properties"))
        additional = _drop_forbidden_additional(node, location, is_resource)
        in_junctors = [each for _, branch in branches(node) for each in _with_branches(branch)]
        in_junctors += [each for mention in mentions for each in _with_branches(mention)]
        mentioned = [children(each) for each in in_junctors]
        _declare(node, [segment for each in mentioned for segment in each])
        for segment, child in children(node).items():
            here = location.child(*keys_of(segment), segment=segment)
            if is_resource and segment in _RESOURCE_FIELDS:
                child["type"] = _RESOURCE_FIELDS[str(segment)]
            if here.path == ("metadata",):
                self._restrict_metadata(child, here)
            else:
                child_mentions = [each[segment] for each in mentioned if segment in each]
                self.rewrite(child, child_mentions, here, observed.at(segment))
        rewrite_junctors(node, location)
        drop_unusable_list_type(node, location)
        if types_of(node) == TYPES or additional is _Additional.DROPPED_AND_ALLOWED_UNKNOWN:
            node[PRESERVE] = True
        elif (
            node.get("type") == "object"
            and "additionalProperties" not in node
            and additional is _Additional.UNCHANGED
        ):
            self._keep_unknown(node, location, observed, lists_fields, is_resource)

    def _set_type(self, node: Object, location: SchemaLocation, observed: ObservedField) -> None:
        if not location.path:
            node["type"] = "object"
            node.pop("nullable", None)
            return
        types = allowed(self._original, location.path) or allowed(node)
        if types_of(node) == TYPES:
            implied = _implied_type(node)
            if self._prune and implied and types >= TYPES and observed.types <= {implied, "null"}:
                location.note(f"had no type, and must now be an {implied}")
                node["type"] = implied
            elif types - NULL == WHOLE_OR_STRING:
                node[INT_OR_STRING] = True
            elif types - NULL == NUMBER:
                node["type"] = "number"
            elif len(types - NULL) == 1:
                [node["type"]] = types - NULL
            if types >= NULL:
                node["nullable"] = True
        if node.get(INT_OR_STRING):
            node.pop(PRESERVE, None)
        if "null" in observed.types and not node.get("nullable"):
            location.note("an object holds null here, so it becomes nullable")
            node["nullable"] = True

    def _restrict_metadata(self, node: Object, location: SchemaLocation) -> None:
        """The apiserver lets a schema restrict only the names."""
        fields = node.get("properties", {})
        dropped = {name: fields.pop(name) for name in list(fields) if name not in _NAMES}
        if checked := [render((name,)) for name, child in dropped.items() if child.keys() - {"description"}]:
            location.note(f"v1 restricts only the names, so it no longer checks {', '.join(checked)}")
        for name, child in fields.items():
            child["type"] = "string"
            self.rewrite(child, [], location.child("properties", name, segment=name), ObservedField())
        kept = ("type", "properties") if fields else ("type",)
        for key in [key for key in node if key not in kept]:
            if node.pop(key) and key not in ("description", "title", PRESERVE):
                location.note(f"v1 allows no {key} here, so it is dropped", key)

    def _keep_unknown(
        self,
        node: Object,
        location: SchemaLocation,
        observed: ObservedField,
        lists_fields: bool,
        is_resource: bool,
    ) -> None:
        known = {*node.get("properties", ()), *(_RESOURCE_FIELDS if is_resource else ())}
        unknown = [name for name in observed.fields if name not in known]
        if self._prune and lists_fields and unknown:
            named = ", ".join(map(show, unknown[:_EXAMPLES]))
            if len(unknown) > _EXAMPLES:
                named += ", ..."
            location.note(f"keeps unknown fields, since objects hold {named}")
        if not self._prune or not lists_fields or unknown:
            node[PRESERVE] = True


def _implied_type(node: Object) -> str | None:
    if node.get("properties"):
        return "object"
    return "array" if "items" in node else None


def _drop_keywords_of_other_types(node: Object, location: SchemaLocation) -> None:
    for key, needs in (("properties", "object"), ("additionalProperties", "object"), ("items", "array")):
        if key in node and needs not in types_of(node):
            location.note(f"is no {needs}, so the keyword {key} is dropped, having had no effect", key)
            del node[key]


def _drop_forbidden_additional(node: Object, location: SchemaLocation, is_resource: bool) -> _Additional:
    extra = node.get("additionalProperties")
    # Under `true`, v1 would prune whatever is inside each value.
    if extra is None or not (extra is True or node.get("properties") or is_resource):
        return _Additional.UNCHANGED
    del node["additionalProperties"]
    if extra is False:
        location.note("unknown fields were refused, and are now pruned", "additionalProperties")
        return _Additional.DROPPED_AND_REFUSED_UNKNOWN
    if extra not in (True, {}):
        message = "v1 allows no additionalProperties here, so unknown fields are kept but not checked"
        location.note(message, "additionalProperties")
    return _Additional.DROPPED_AND_ALLOWED_UNKNOWN


def _declare(node: Object, segments: list[Segment]) -> None:
    """Whatever a junctor names must be declared outside it too."""
    types = types_of(node)
    if node.get("type") == "array" or ("array" in types and Every.ITEM in segments):
        node.setdefault("items", {})
    if "object" not in types or "additionalProperties" in node:
        return
    for name in segments:
        if isinstance(name, str):
            node.setdefault("properties", {}).setdefault(name, {})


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
