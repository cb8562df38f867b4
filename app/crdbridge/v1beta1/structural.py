"""Making a schema structural, as v1 demands, without pruning the fields that it used to keep.

In a structural schema every field has a type and is declared outside the junctors: `allOf`, `anyOf`, `oneOf`
and `not`. Those may only constrain values. A rewritten one never refuses a value that the original accepted.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import NoneType
from typing import Any

from crdbridge.v1beta1.schema_nodes import (
    EXTENSIONS,
    JUNCTORS,
    SchemaLocation,
    branches,
    children,
    drop_unusable_list_type,
    keys_of,
    nodes,
)
from crdbridge_converters.schema.node import CEL, EMBEDDED, INT_OR_STRING, PRESERVE, TYPES, types_of
from crdbridge_converters.schema.paths import Every, Path, Segment, render
from crdbridge_converters.values import Object, clone, dig, same, show

Types = frozenset[str]
NULL = frozenset(("null",))
ANY = TYPES | NULL
WHOLE_OR_STRING = frozenset(("integer", "string"))
NUMBER = frozenset(("integer", "number"))
_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", NoneType: "null"}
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
        self.types.add(_type_of(value))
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


def make_structural(root: Object, location: SchemaLocation, observed: ObservedField, prune: bool) -> None:
    if prune and root.get("properties"):
        location.note(
            "unknown fields are now pruned, except in free-form objects and where real data was seen"
        )
        # Controllers write these, so manifests may never show them.
        for name in ("spec", "status"):
            root["properties"].setdefault(name, {})
    _NodeRewriter(clone(root), prune).rewrite(root, [], location, observed)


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
        additional = node.get("additionalProperties")
        _drop_forbidden_additional(node, location, is_resource)
        mentioned = [children(each) for each in _within([*branches(node).values(), *mentions])]
        _declare(node, [segment for each in mentioned for segment in each])
        for segment, child in children(node).items():
            here = location.below(segment)
            if is_resource and segment in _RESOURCE_FIELDS:
                child["type"] = _RESOURCE_FIELDS[str(segment)]
            if here.path == ("metadata",):
                self._restrict_metadata(child, here)
            else:
                child_mentions = [each[segment] for each in mentioned if segment in each]
                self.rewrite(child, child_mentions, here, observed.at(segment))
        _rewrite_junctors(node, node, location)
        inside = (each for branch in branches(node).values() for each, _ in nodes(branch, location))
        if any(each == test.get("not") for each in inside for test in _TYPE_AS_BOUNDS.values()):
            location.note("v1 has no type inside a junctor, so each is written as bounds that check the same")
        drop_unusable_list_type(node, location)
        took_unknown_fields = additional not in (None, False) and "additionalProperties" not in node
        if types_of(node) == TYPES or took_unknown_fields:
            node[PRESERVE] = True
        elif node.get("type") == "object" and additional is None:
            if self._prune and lists_fields:
                _keep_if_seen(node, location, observed, is_resource)
            else:
                node[PRESERVE] = True

    def _set_type(self, node: Object, location: SchemaLocation, observed: ObservedField) -> None:
        if not location.path:
            node["type"] = "object"
            node.pop("nullable", None)
            return
        types = _allowed(self._original, location.path) or _allowed(node)
        if types_of(node) == TYPES:
            implied = "object" if node.get("properties") else ("array" if "items" in node else None)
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
            self.rewrite(child, [], location.below(name), ObservedField())
        kept = ("type", "properties") if fields else ("type",)
        for key in [key for key in node if key not in kept]:
            if node.pop(key) and key not in ("description", "title", PRESERVE):
                location.note(f"v1 allows no {key} here, so it is dropped", key)


def _keep_if_seen(node: Object, location: SchemaLocation, observed: ObservedField, is_resource: bool) -> None:
    known = {*node["properties"], *(_RESOURCE_FIELDS if is_resource else ())}
    if unknown := [show(name) for name in observed.fields if name not in known]:
        named = unknown if len(unknown) <= _EXAMPLES else [*unknown[:_EXAMPLES], "..."]
        location.note(f"keeps unknown fields, since objects hold {', '.join(named)}")
        node[PRESERVE] = True


def _within(schemas: Iterable[Object]) -> Iterator[Object]:
    """Each one, and the branches of its junctors at any depth."""
    for schema in schemas:
        yield schema
        yield from _within(branches(schema).values())


def _drop_keywords_of_other_types(node: Object, location: SchemaLocation) -> None:
    for key, needs in (("properties", "object"), ("additionalProperties", "object"), ("items", "array")):
        if key in node and needs not in types_of(node):
            location.note(f"is no {needs}, so the keyword {key} is dropped, having had no effect", key)
            del node[key]


def _drop_forbidden_additional(node: Object, location: SchemaLocation, is_resource: bool) -> None:
    extra = node.get("additionalProperties")
    # Under `true`, v1 would prune whatever is inside each value.
    if extra is None or not (extra is True or node.get("properties") or is_resource):
        return
    del node["additionalProperties"]
    if extra is False:
        location.note("unknown fields were refused, and are now pruned", "additionalProperties")
    elif extra not in (True, {}):
        message = "v1 allows no additionalProperties here, so unknown fields are kept but not checked"
        location.note(message, "additionalProperties")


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


def _rewrite_junctors(node: Object, structural: Object, location: SchemaLocation) -> bool:
    """`structural` is the node outside any junctor that governs the same values.

    True if the result is looser: it accepts values that the original refused.
    """
    is_looser = False
    for junctor in JUNCTORS:
        schemas = node.get(junctor) or []
        if not schemas or (junctor != "allOf" and _only_repeats_type(junctor, schemas, types_of(structural))):
            node.pop(junctor, None)
            continue
        has_looser_branch = False
        for index, branch in enumerate(schemas):
            has_looser_branch |= _rewrite_branch(branch, structural, location.branch(junctor, index))
        is_looser |= has_looser_branch
        if junctor == "oneOf" and has_looser_branch:
            location.note("oneOf becomes anyOf, since its branches may now overlap", junctor)
            _add_constraint(node, {"anyOf": node.pop(junctor)})
        elif (junctor == "allOf" and not any(schemas)) or (junctor == "anyOf" and {} in schemas):
            del node[junctor]  # It accepts everything.
    # A looser schema under `not` would refuse more.
    if "not" in node and _rewrite_branch(node["not"], structural, location.branch("not")):
        location.note("v1 cannot express this `not`, so it is dropped", "not")
        del node["not"]
        is_looser = True
    return is_looser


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


def _rewrite_branch(branch: Object, structural: Object, location: SchemaLocation) -> bool:
    """True if the result is looser."""
    wanted = types_of(branch)
    is_looser = _rewrite_junctors(branch, structural, location)
    for key, checks_nothing in (("additionalProperties", True), (EMBEDDED, False), (CEL, False)):
        value = branch.get(key, {})
        if value not in ({}, checks_nothing) and not same(value, structural.get(key)):
            location.note(f"v1 has no {key} inside a junctor, so it is no longer checked", key)
            is_looser = True
    for key in ("type", "additionalProperties", *_PROSE, *EXTENSIONS):
        branch.pop(key, None)
    if branch.get("format") in _NUMERIC_FORMATS:
        del branch["format"]
    declared = children(structural)
    for segment, child in children(branch).items():
        here = location.below(segment)
        is_checkable = segment in declared and segment != "metadata"
        if is_checkable:
            is_looser |= _rewrite_branch(child, declared[segment], here)
        elif child and _container_type(segment) in types_of(structural):
            here.note("v1 cannot check this field inside a junctor, so that is dropped")
            is_looser = True
        if not child or not is_checkable:
            *holder, name = keys_of(segment)
            del dig(branch, *holder)[name]
    if not branch.get("properties"):
        branch.pop("properties", None)
    _require_type(branch, wanted, types_of(structural))
    return is_looser


def _require_type(branch: Object, wanted: Types, enforced: Types) -> None:
    """Check with bounds what the branch's `type` checked, unless no other type can reach it."""
    possible = enforced & TYPES
    if branch.get("enum"):
        possible = enforced & frozenset(map(_type_of, branch["enum"]))
    if possible <= wanted:
        return
    any_number_will_do = "integer" in wanted and ("number" in wanted or "number" not in possible)
    if any_number_will_do:
        wanted = (wanted - NUMBER) | {"number"}
    tests = [clone(_TYPE_AS_BOUNDS[name]) for name in sorted(wanted)]
    _add_constraint(branch, tests[0] if len(tests) == 1 else {"anyOf": tests})


def _type_of(value: Any) -> str:
    if type(value) in _TYPE_NAMES:
        return _TYPE_NAMES[type(value)]
    return "integer" if value % 1 == 0 else "number"


def _container_type(segment: Segment) -> str:
    """The type that a value must have for this segment to lead into it."""
    return "array" if segment is Every.ITEM else "object"


def _allowed(node: Object, path: Path = ()) -> Types:
    """The types that the node and its junctors allow at a path under it."""
    if not path:
        own = types_of(node)
        # The apiserver applies no junctor to a null.
        null = NULL if own == TYPES or node.get("nullable") else frozenset()
        return (own & _by_junctors(node, path)) | null
    segment = path[0]
    if _container_type(segment) not in types_of(node):
        return frozenset()
    below = children(node)
    child = below.get(segment)
    if child is None and segment is not Every.ITEM:
        child = below.get(Every.VALUE)
    by_child = ANY if child is None else _allowed(child, path[1:])
    return by_child & _by_junctors(node, path)


def _by_junctors(node: Object, path: Path) -> Types:
    found = ANY.intersection(*(_allowed(branch, path) for branch in node.get("allOf") or ()))
    for junctor in ("anyOf", "oneOf"):
        if node.get(junctor):
            found &= frozenset().union(*(_allowed(branch, path) for branch in node[junctor]))
    return found
