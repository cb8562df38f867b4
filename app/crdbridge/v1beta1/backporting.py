"""A v1 CRD in the layout of v1beta1, as Kubernetes 1.17 to 1.21 all take it."""

from crdbridge.v1beta1.keywords import drop_unusable_list_type, nodes
from crdbridge.v1beta1.modernizing import COLUMNS, SHARED, WEBHOOK, renamed
from crdbridge.v1beta1.rewritten_crd import Rewrite, Spot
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
            _schema(root, Spot(rewrite, (*place, "schema", "openAPIV3Schema")))
    # v1beta1 refuses what every version repeats.
    for outer, inner in SHARED.items():
        if dig(versions, 0, inner) is not None and all(
            same(each.get(inner), versions[0][inner]) for each in versions
        ):
            for version in reversed(versions):
                spec[outer] = version.pop(inner)
            rewrite.moves["spec", outer] = ("spec", "versions", 0, inner)
    conversion = spec.get("conversion") or {}
    webhook = conversion.pop("webhook", None) or {}
    for outer, inner in WEBHOOK.items():
        if inner in webhook:
            conversion[outer] = webhook[inner]
            rewrite.moves["spec", "conversion", outer] = ("spec", "conversion", "webhook", inner)
    return rewrite


def _schema(root: Object, spot: Spot) -> None:
    for node, here in nodes(root, spot):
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
    for node, here in nodes(root, spot):
        drop_unusable_list_type(node, here)
