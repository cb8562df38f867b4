"""Rewriting a v1 CRD as a v1beta1 CRD that Kubernetes 1.17 to 1.21 all accept."""

from crdbridge.v1beta1.modernizing import COLUMNS, SHARED_FIELDS, WEBHOOK_FIELDS, renamed
from crdbridge.v1beta1.rewritten_crd import Rewrite, SchemaLocation
from crdbridge.v1beta1.schema_keywords import drop_unusable_list_type, nodes
from crdbridge_converters.crd import V1BETA1, Crd
from crdbridge_converters.schema.node import CEL
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, clone, dig, same

_TOO_NEW = {
    "selectableFields": "v1beta1 has no field selectors",
    "deprecated": "Kubernetes before 1.19 has no deprecation warnings",
    "deprecationWarning": "Kubernetes before 1.19 has no deprecation warnings",
}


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
                rewrite.notes[f"{render((*place, key))}: {reason}, so it is dropped"] = (*place, key)
        if version.get(COLUMNS):
            version[COLUMNS] = [renamed(column, "jsonPath", "JSONPath") for column in version[COLUMNS]]
        if root := dig(version, "schema", "openAPIV3Schema"):
            _drop_v1_keywords(root, SchemaLocation(rewrite, (*place, "schema", "openAPIV3Schema")))
    _lift_shared_fields(rewrite, spec, versions)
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
