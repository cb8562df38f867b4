"""Rewriting a v1beta1 CRD as a v1 CRD, and a v1 CRD as one that Kubernetes 1.17 to 1.21 all accept."""

from crdbridge.v1beta1.schema_nodes import (
    Rewrite,
    SchemaLocation,
    drop_invalid_keywords,
    drop_unusable_list_type,
    nodes,
)
from crdbridge.v1beta1.structural import ObservedField, make_structural
from crdbridge_converters.crd import V1, V1BETA1, Crd
from crdbridge_converters.schema.node import CEL
from crdbridge_converters.values import Object, Place, clone, dig, same

COLUMNS = "additionalPrinterColumns"
SHARED_FIELDS = {"validation": "schema", "subresources": "subresources", COLUMNS: COLUMNS}
"""What v1beta1 may give once for all versions, and its name within a version."""
WEBHOOK_FIELDS = {
    "webhookClientConfig": "clientConfig",
    "conversionReviewVersions": "conversionReviewVersions",
}
"""The fields of v1beta1's `conversion`, and their names in v1's `conversion.webhook`."""

_APPROVAL = "api-approved.kubernetes.io"
_SPEC = ("group", "names", "scope", "version", "versions", "conversion", "preserveUnknownFields")
_NAMES = ("plural", "singular", "shortNames", "kind", "listKind", "categories")
_VERSION = ("name", "served", "storage", "deprecated", "deprecationWarning", "selectableFields")
_COLUMN = ("name", "type", "format", "description", "priority", "JSONPath", "jsonPath")
_TOO_NEW = {
    "selectableFields": "v1beta1 has no field selectors",
    "deprecated": "Kubernetes before 1.19 has no deprecation warnings",
    "deprecationWarning": "Kubernetes before 1.19 has no deprecation warnings",
}


def modernize(crd: Crd, observed: ObservedField | None = None, prune: bool = False) -> Rewrite:
    """A v1 export of a CRD that was made through v1beta1 still prunes nothing, and counts as one."""
    rewrite = Rewrite(clone(crd.raw))
    if not crd.legacy and crd.prunes:
        return rewrite
    rewrite.value["apiVersion"] = V1
    spec = rewrite.value["spec"]
    _drop_unknown(rewrite, ("spec",), (*_SPEC, *SHARED_FIELDS))
    _drop_unknown(rewrite, ("spec", "names"), _NAMES)
    _spread_over_versions(rewrite, spec)
    for index, version in enumerate(spec["versions"]):
        place = ("spec", "versions", index)
        _modernize_version(rewrite, version, place)
        root = version["schema"]["openAPIV3Schema"]
        location = SchemaLocation(rewrite, rewrite.source_of(*place, "schema", "openAPIV3Schema"))
        drop_invalid_keywords(root, location)
        if crd.prunes:
            for node, here in nodes(root, location):
                drop_unusable_list_type(node, here)
        else:
            make_structural(root, location, observed or ObservedField(), prune)
    spec["scope"] = spec.get("scope") or "Namespaced"
    spec.pop("preserveUnknownFields", None)
    _nest_webhook_fields(rewrite, spec.get("conversion") or {})
    _mark_unapproved(rewrite, crd)
    return rewrite


def _mark_unapproved(rewrite: Rewrite, crd: Crd) -> None:
    """v1 refuses a CRD in one of Kubernetes' own groups that does not say whether it was approved."""
    if f".{crd.group}".endswith((".k8s.io", ".kubernetes.io")) and not crd.annotations.get(_APPROVAL):
        metadata = rewrite.value.setdefault("metadata", {})
        metadata["annotations"] = crd.annotations | {_APPROVAL: "unapproved, moved from v1beta1"}
        note = f"metadata.annotations: v1 needs {_APPROVAL} for this group, so it is set to unapproved"
        rewrite.notes[note] = ("metadata",)


def _drop_unknown(rewrite: Rewrite, place: Place, known: tuple[str, ...]) -> None:
    """Old apiservers ignored these, and new ones refuse them."""
    mapping = dig(rewrite.value, *place) or {}
    for key in [key for key in mapping if key not in known]:
        del mapping[key]
        rewrite.note("is no field of a CRD and had no effect, so it is dropped", *place, key)


def _rename_in_columns(rewrite: Rewrite, holder: Place, old: str, new: str) -> None:
    columns = dig(rewrite.value, *holder, COLUMNS) or []
    for index, column in enumerate(columns):
        if old in column:
            columns[index] = {new if key == old else key: value for key, value in column.items()}
            rewrite.moves[*holder, COLUMNS, index, new] = rewrite.source_of(*holder, COLUMNS, index, old)


def _spread_over_versions(rewrite: Rewrite, spec: Object) -> None:
    versions = spec.get("versions") or []
    singular = spec.pop("version", None)
    if singular and all(each["name"] != singular for each in versions):
        if not versions:
            rewrite.moves["spec", "versions"] = ("spec", "version")
        versions.append({"name": singular, "served": True, "storage": not versions})
    spec["versions"] = versions
    for spec_key, version_key in SHARED_FIELDS.items():
        shared = spec.pop(spec_key, None)
        for index, version in enumerate(versions):
            if shared and not version.get(version_key):
                version[version_key] = clone(shared)
                rewrite.moves["spec", "versions", index, version_key] = ("spec", spec_key)


def _modernize_version(rewrite: Rewrite, version: Object, place: Place) -> None:
    _drop_unknown(rewrite, place, (*_VERSION, *SHARED_FIELDS.values()))
    _drop_unknown(rewrite, (*place, "schema"), ("openAPIV3Schema",))
    _drop_unknown(rewrite, (*place, "subresources"), ("status", "scale"))
    version["schema"] = {"openAPIV3Schema": dig(version, "schema", "openAPIV3Schema") or {}}
    for index in range(len(version.get(COLUMNS) or ())):
        _drop_unknown(rewrite, (*place, COLUMNS, index), _COLUMN)
    _rename_in_columns(rewrite, place, "JSONPath", "jsonPath")


def _nest_webhook_fields(rewrite: Rewrite, conversion: Object) -> None:
    given = {key: conversion.pop(key) for key in list(conversion) if key in WEBHOOK_FIELDS}
    if conversion.get("strategy") == "Webhook" and "webhook" not in conversion:
        given = {key: value for key, value in given.items() if value}
        conversion["webhook"] = {WEBHOOK_FIELDS[key]: value for key, value in given.items()}
        conversion["webhook"].setdefault("conversionReviewVersions", ["v1beta1"])
        for key in given:
            rewrite.moves["spec", "conversion", "webhook", WEBHOOK_FIELDS[key]] = ("spec", "conversion", key)


def backport(crd: Crd) -> Rewrite:
    rewrite = Rewrite(clone(crd.raw))
    if crd.legacy:
        return rewrite
    rewrite.value["apiVersion"] = V1BETA1
    spec = rewrite.value["spec"]
    spec["preserveUnknownFields"] = not crd.prunes
    versions = spec.get("versions") or []
    for index, version in enumerate(versions):
        place = ("spec", "versions", index)
        for key, reason in _TOO_NEW.items():
            if version.pop(key, None):
                rewrite.note(f"{reason}, so it is dropped", *place, key)
        if root := dig(version, "schema", "openAPIV3Schema"):
            _drop_v1_keywords(root, SchemaLocation(rewrite, (*place, "schema", "openAPIV3Schema")))
    _lift_shared_fields(rewrite, spec, versions)
    for holder in (("spec",), *(("spec", "versions", index) for index in range(len(versions)))):
        _rename_in_columns(rewrite, holder, "jsonPath", "JSONPath")
    _flatten_webhook_fields(rewrite, spec.get("conversion") or {})
    return rewrite


def _lift_shared_fields(rewrite: Rewrite, spec: Object, versions: list[Object]) -> None:
    """v1beta1 refuses a field that every version repeats: it must be given once, in `spec`."""
    for spec_key, version_key in SHARED_FIELDS.items():
        shared = dig(versions, 0, version_key)
        if shared is None or not all(same(version.get(version_key), shared) for version in versions):
            continue
        for version in versions:
            del version[version_key]
        spec[spec_key] = shared
        rewrite.moves["spec", spec_key] = ("spec", "versions", 0, version_key)


def _flatten_webhook_fields(rewrite: Rewrite, conversion: Object) -> None:
    webhook = conversion.pop("webhook", None) or {}
    for v1beta1_key, v1_key in WEBHOOK_FIELDS.items():
        if v1_key in webhook:
            conversion[v1beta1_key] = webhook[v1_key]
            rewrite.moves["spec", "conversion", v1beta1_key] = ("spec", "conversion", "webhook", v1_key)


def _drop_v1_keywords(root: Object, location: SchemaLocation) -> None:
    for node, here in nodes(root, location):
        if node.pop(CEL, None):
            here.note("v1beta1 has no CEL rules, so they are dropped", CEL)
        required = [
            name for name in node.get("required") or () if dig(node, "properties", name, "default") is None
        ]
        if required != (node.get("required") or []):
            here.note("the fields that had a default are no longer required", "required")
            node["required"] = required
        if node.pop("default", None) is not None:
            here.note("v1beta1 has no defaults, so it is dropped", "default")
    for node, here in nodes(root, location):
        drop_unusable_list_type(node, here)
