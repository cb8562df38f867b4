"""Crossplane's CompositeResourceDefinition, or XRD, as the CRDs that Crossplane makes of it.

One is for the composite resource. The other is for the claim, if the XRD has `claimNames`.
"""

from typing import Any

from crdbridge_converters.schema.node import CEL, PRESERVE
from crdbridge_converters.values import Object, clone, dig

XRD = "CompositeResourceDefinition"
OwnField = tuple[str, str]
"""`spec` or `status`, and the name of a field that Crossplane adds there."""

_OF_BOTH = (
    *("compositionRef", "compositionSelector", "compositionRevisionRef", "compositionRevisionSelector"),
    *("compositionUpdatePolicy", "publishConnectionDetailsTo", "writeConnectionSecretToRef"),
)
_OF_COMPOSITES = ("claimRef", "environmentConfigRefs", "resourceRefs")
_OF_CLAIMS = ("compositeDeletePolicy", "resourceRef")
_KEPT_KEYWORDS = {"spec": ("required", "oneOf", CEL, PRESERVE), "status": ("required", "oneOf", CEL)}
_LONGEST_NAME = 63


def own_fields(is_claim: bool, has_claims: bool) -> list[OwnField]:
    """`has_claims` is for the scope LegacyCluster. Later scopes have theirs under `spec.crossplane`."""
    if not has_claims:
        return [("spec", "crossplane"), ("status", "conditions")]
    spec = [("spec", name) for name in (*_OF_BOTH, *(_OF_CLAIMS if is_claim else _OF_COMPOSITES))]
    return spec + [("status", name) for name in ("conditions", "connectionDetails", "claimConditionTypes")]


def rendered(xrd: Object, is_claim: bool) -> Object:
    """Crossplane's own fields take any value here, since their schemas differ between its releases."""
    spec = _mapping(xrd.get("spec"))
    scope = spec.get("scope") or (
        "LegacyCluster" if str(xrd.get("apiVersion")).endswith("/v1") else "Namespaced"
    )
    names = _mapping(spec.get("claimNames" if is_claim else "names"))
    categories = [*(names.get("categories") or ()), "claim" if is_claim else "composite"]
    own, versions = own_fields(is_claim, scope == "LegacyCluster"), spec.get("versions")
    owner = {"apiVersion": xrd.get("apiVersion"), "kind": XRD, "name": dig(xrd, "metadata", "name")}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{names.get('plural')}.{spec.get('group')}",
            "annotations": dig(xrd, "metadata", "annotations") or {},
            "ownerReferences": [owner],
        },
        "spec": {
            "group": spec.get("group"),
            "names": names | {"categories": categories},
            "scope": "Namespaced" if is_claim or scope == "Namespaced" else "Cluster",
            "versions": [_version(each, own) for each in versions]
            if isinstance(versions, list)
            else versions,
            "conversion": spec.get("conversion"),
        },
    }


def _version(entry: Any, own: list[OwnField]) -> Object:
    entry = _mapping(entry)
    given = _mapping(dig(entry, "schema", "openAPIV3Schema"))
    properties: Object = {
        "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": _LONGEST_NAME}}}
    }
    for part, keywords in _KEPT_KEYWORDS.items():
        authors = _mapping(dig(given, "properties", part))
        fields = _mapping(authors.get("properties")) | {
            name: {PRESERVE: True} for at, name in own if at == part
        }
        properties[part] = {"type": "object", "properties": fields} | {
            key: authors[key] for key in keywords if key in authors
        }
    schema = {"type": "object", "required": ["spec"], "properties": properties} | {
        key: given[key] for key in given.keys() & {CEL}
    }
    return {key: value for key, value in entry.items() if key != "referenceable"} | {
        "storage": entry.get("referenceable") is True,
        "schema": {"openAPIV3Schema": schema},
        "subresources": _mapping(entry.get("subresources")) | {"status": {}},
    }


def with_own_fields_of(live: Object, crd: Object, own: list[OwnField]) -> Object:
    """A CRD that was made from a file, with Crossplane's fields as the cluster's CRD has them."""
    model = dig(live, "spec", "versions", 0, "schema", "openAPIV3Schema", "properties")
    result: Object = clone(crd)
    for version in result["spec"]["versions"]:
        for part, name in own:
            fields = dig(version, "schema", "openAPIV3Schema", "properties", part, "properties") or {}
            fields.pop(name, None)
            if schema := dig(model, part, "properties", name):
                fields[name] = schema
    return result


def _mapping(value: Any) -> Object:
    return value if isinstance(value, dict) else {}
