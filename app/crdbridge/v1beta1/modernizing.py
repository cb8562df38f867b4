"""A v1beta1 CRD in the layout of v1."""

from crdbridge.v1beta1.keywords import drop_unusable_list_type, nodes, tidy
from crdbridge.v1beta1.observed_fields import Seen
from crdbridge.v1beta1.rewritten_crd import Rewrite, Spot
from crdbridge.v1beta1.structural import make_structural
from crdbridge_converters.crd import V1, Crd
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, Place, clone, dig

SHARED = {"validation": "schema", "subresources": "subresources"}
SHARED["additionalPrinterColumns"] = COLUMNS = "additionalPrinterColumns"
"""What v1beta1 may give once for all versions, and its name within a version."""
WEBHOOK = {"webhookClientConfig": "clientConfig", "conversionReviewVersions": "conversionReviewVersions"}

_APPROVAL = "api-approved.kubernetes.io"
_SPEC = ("group", "names", "scope", "version", "versions", "conversion", "preserveUnknownFields", *SHARED)
_NAMES = ("plural", "singular", "shortNames", "kind", "listKind", "categories")
_VERSION = ("name", "served", "storage", "deprecated", "deprecationWarning", "selectableFields")
_COLUMN = ("name", "type", "format", "description", "priority", "JSONPath", "jsonPath")


def renamed(mapping: Object, old: str, new: str) -> Object:
    return {new if key == old else key: value for key, value in mapping.items()}


def modernize(crd: Crd, seen: Seen | None = None, prune: bool = False) -> Rewrite:
    """A v1 export of a CRD that was made through v1beta1 still prunes nothing, and counts as one."""
    rewrite = Rewrite(clone(crd.raw))
    if not crd.legacy and crd.prunes:
        return rewrite
    rewrite.value["apiVersion"] = V1
    spec = rewrite.value["spec"]
    _drop_unknown(rewrite, spec, ("spec",), _SPEC)
    _drop_unknown(rewrite, spec.get("names"), ("spec", "names"), _NAMES)
    _spread_over_versions(rewrite, spec)
    for index, version in enumerate(spec["versions"]):
        _version(rewrite, version, ("spec", "versions", index))
        source = rewrite.moves.get(place := ("spec", "versions", index, "schema"), place)
        root, spot = version["schema"]["openAPIV3Schema"], Spot(rewrite, (*source, "openAPIV3Schema"))
        tidy(root, spot)
        if crd.prunes:
            for node, here in nodes(root, spot):
                drop_unusable_list_type(node, here)
        else:
            make_structural(root, spot, seen or Seen(), prune)
    spec["scope"] = spec.get("scope") or "Namespaced"
    spec.pop("preserveUnknownFields", None)
    _conversion(rewrite, spec.get("conversion") or {})
    if f".{crd.group}".endswith((".k8s.io", ".kubernetes.io")) and not crd.annotations.get(_APPROVAL):
        metadata = rewrite.value.setdefault("metadata", {})
        metadata["annotations"] = crd.annotations | {_APPROVAL: "unapproved, moved from v1beta1"}
        note = f"metadata.annotations: v1 needs {_APPROVAL} for this group, so it is set to unapproved"
        rewrite.notes[note] = ("metadata",)
    return rewrite


def _drop_unknown(rewrite: Rewrite, mapping: Object | None, place: Place, known: tuple[str, ...]) -> None:
    """Old apiservers ignored these, and new ones refuse them."""
    for key in [key for key in mapping or () if key not in known]:
        assert mapping
        del mapping[key]
        note = f"{render((*place, key))}: is no field of a CRD and had no effect, so it is dropped"
        rewrite.notes[note] = (*place, key)


def _spread_over_versions(rewrite: Rewrite, spec: Object) -> None:
    versions, singular = spec.get("versions") or [], spec.pop("version", None)
    if singular and all(each["name"] != singular for each in versions):
        versions.append({"name": singular, "served": True, "storage": not versions})
    spec["versions"] = versions
    for outer, inner in SHARED.items():
        shared = spec.pop(outer, None)
        for index, version in enumerate(versions):
            if shared and not version.get(inner):
                version[inner] = clone(shared)
                rewrite.moves["spec", "versions", index, inner] = ("spec", outer)


def _version(rewrite: Rewrite, version: Object, place: Place) -> None:
    def source(key: str) -> Place:
        return rewrite.moves.get((*place, key), (*place, key))

    _drop_unknown(rewrite, version, place, (*_VERSION, *SHARED.values()))
    _drop_unknown(rewrite, version.get("schema"), source("schema"), ("openAPIV3Schema",))
    _drop_unknown(rewrite, version.get("subresources"), source("subresources"), ("status", "scale"))
    version["schema"] = {"openAPIV3Schema": dig(version, "schema", "openAPIV3Schema") or {}}
    for index, column in enumerate(version.get(COLUMNS) or ()):
        _drop_unknown(rewrite, column, (*source(COLUMNS), index), _COLUMN)
        version[COLUMNS][index] = renamed(column, "JSONPath", "jsonPath")


def _conversion(rewrite: Rewrite, conversion: Object) -> None:
    given = {key: conversion.pop(key) for key in list(conversion) if key in WEBHOOK}
    if conversion.get("strategy") == "Webhook" and "webhook" not in conversion:
        webhook = conversion["webhook"] = {WEBHOOK[key]: value for key, value in given.items() if value}
        webhook.setdefault("conversionReviewVersions", ["v1beta1"])
        for key in filter(given.get, given):
            rewrite.moves["spec", "conversion", "webhook", WEBHOOK[key]] = ("spec", "conversion", key)
