"""Making a schema structural, as v1 demands, without pruning the fields that it used to keep.

In a structural schema every field has a type and is declared outside the junctors.
"""

from collections.abc import Iterator
from enum import Enum, auto

from crdbridge.v1beta1.json_types import NULL, NUMBER, WHOLE_OR_STRING, allowed
from crdbridge.v1beta1.junctors import rewrite_junctors
from crdbridge.v1beta1.observed_fields import ObservedField
from crdbridge.v1beta1.rewritten_crd import SchemaLocation
from crdbridge.v1beta1.schema_keywords import branches, children, drop_unusable_list_type, keys_of
from crdbridge_converters.schema.node import EMBEDDED, INT_OR_STRING, PRESERVE, TYPES, types_of
from crdbridge_converters.schema.paths import Every, Segment, render
from crdbridge_converters.values import Object, clone, show

_RESOURCE_FIELDS = {"apiVersion": "string", "kind": "string", "metadata": "object"}
_NAMES = ("name", "generateName")
_EXAMPLES = 3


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
