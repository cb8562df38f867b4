"""Making a schema that pruned nothing structural, so that it keeps what it kept."""

from collections.abc import Iterator

from crdbridge.v1beta1.json_types import NULL, NUMBER, WHOLE_OR_STRING, allowed
from crdbridge.v1beta1.junctors import restate
from crdbridge.v1beta1.keywords import branches, children, drop_unusable_list_type, keys_of
from crdbridge.v1beta1.observed_fields import Seen
from crdbridge.v1beta1.rewritten_crd import Spot
from crdbridge_converters.schema.node import EMBEDDED, INT_OR_STRING, PRESERVE, TYPES, types_of
from crdbridge_converters.schema.paths import Every, Segment, render
from crdbridge_converters.values import Object, clone, show

_IMPLICIT = {"apiVersion": "string", "kind": "string", "metadata": "object"}
_NAMES = ("name", "generateName")
_EXAMPLES = 3


def make_structural(root: Object, spot: Spot, seen: Seen, prune: bool) -> None:
    if prune and root.get("properties"):
        spot.note("unknown fields are now pruned, except in free-form objects and where real data was seen")
        # Controllers write these, so manifests may never show them.
        for name in ("spec", "status"):
            root["properties"].setdefault(name, {})
    _Shaper(clone(root), prune).shape(root, [], spot, seen)


def _with_branches(node: Object) -> Iterator[Object]:
    yield node
    for _, branch in branches(node):
        yield from _with_branches(branch)


class _Shaper:
    def __init__(self, original: Object, prune: bool) -> None:
        self._original, self._prune = original, prune

    def shape(self, node: Object, mentions: list[Object], spot: Spot, seen: Seen) -> None:
        """`mentions` are what junctors further up say of this node."""
        self._type(node, spot, seen)
        _drop_idle(node, spot)
        if "default" in node:
            spot.note("v1beta1 applied no default here, and v1 will", "default")
        is_resource = not spot.path or bool(node.get(EMBEDDED))
        listed = bool(node.get("properties"))
        was_open = _settle_additional(node, spot, is_resource)
        mentioned = [children(each) for other in (node, *mentions) for each in _with_branches(other)][1:]
        _declare(node, [segment for each in mentioned for segment in each])
        for segment, child in children(node).items():
            here = spot.down(*keys_of(segment), segment=segment)
            if is_resource and segment in _IMPLICIT:
                child["type"] = _IMPLICIT[str(segment)]
            if here.path == ("metadata",):
                self._metadata(child, here)
            else:
                self.shape(
                    child, [each[segment] for each in mentioned if segment in each], here, seen.at(segment)
                )
        restate(node, spot)
        drop_unusable_list_type(node, spot)
        if types_of(node) == TYPES or was_open:
            node[PRESERVE] = True
        elif node.get("type") == "object" and "additionalProperties" not in node and was_open is None:
            self._keep_unknown(node, spot, seen, listed, is_resource)

    def _type(self, node: Object, spot: Spot, seen: Seen) -> None:
        if not spot.path:
            node["type"] = "object"
            node.pop("nullable", None)
            return
        types = allowed(self._original, spot.path) or allowed(node)
        if types_of(node) == TYPES:
            implied = "object" if node.get("properties") else "array" if "items" in node else None
            if self._prune and implied and types >= TYPES and seen.types <= {implied, "null"}:
                spot.note(f"had no type, and must now be an {implied}")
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
        if "null" in seen.types and not node.get("nullable"):
            spot.note("an object holds null here, so it becomes nullable")
            node["nullable"] = True

    def _metadata(self, node: Object, spot: Spot) -> None:
        """The apiserver lets a schema restrict only the names."""
        fields = node.get("properties", {})
        dropped = {name: fields.pop(name) for name in list(fields) if name not in _NAMES}
        if checked := [render((name,)) for name, child in dropped.items() if child.keys() - {"description"}]:
            spot.note(f"v1 restricts only the names, so it no longer checks {', '.join(checked)}")
        for name, child in fields.items():
            child["type"] = "string"
            self.shape(child, [], spot.down("properties", name, segment=name), Seen())
        for key in [key for key in node if key != "type" and (key != "properties" or not fields)]:
            if node.pop(key) and key not in ("description", "title", PRESERVE):
                spot.note(f"v1 allows no {key} here, so it is dropped", key)

    def _keep_unknown(self, node: Object, spot: Spot, seen: Seen, listed: bool, is_resource: bool) -> None:
        known = {*node.get("properties", ()), *(_IMPLICIT if is_resource else ())}
        unknown = [name for name in seen.fields if name not in known]
        if self._prune and listed and unknown:
            named = ", ".join(map(show, unknown[:_EXAMPLES])) + ", ..." * (len(unknown) > _EXAMPLES)
            spot.note(f"keeps unknown fields, since objects hold {named}")
        if not self._prune or not listed or unknown:
            node[PRESERVE] = True


def _drop_idle(node: Object, spot: Spot) -> None:
    for key, needs in (("properties", "object"), ("additionalProperties", "object"), ("items", "array")):
        if key in node and needs not in types_of(node):
            spot.note(f"is no {needs}, so the keyword {key} is dropped, having had no effect", key)
            del node[key]


def _settle_additional(node: Object, spot: Spot, is_resource: bool) -> bool | None:
    """Where `additionalProperties` has to go: whether it let unknown fields in."""
    extra = node.get("additionalProperties")
    # Under `true`, v1 would prune whatever is inside each value.
    if extra is None or not (extra is True or node.get("properties") or is_resource):
        return None
    if extra is False:
        spot.note("unknown fields were refused, and are now pruned", "additionalProperties")
    elif extra not in (True, {}):
        message = "v1 allows no additionalProperties here, so unknown fields are kept but not checked"
        spot.note(message, "additionalProperties")
    del node["additionalProperties"]
    return extra is not False


def _declare(node: Object, segments: list[Segment]) -> None:
    """Whatever a junctor names must be declared outside it too."""
    types = types_of(node)
    if node.get("type") == "array" or ("array" in types and Every.ITEM in segments):
        node.setdefault("items", {})
    for name in segments if "object" in types and "additionalProperties" not in node else ():
        if isinstance(name, str):
            node.setdefault("properties", {}).setdefault(name, {})
