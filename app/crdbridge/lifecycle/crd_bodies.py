"""The bodies that replace a live CRD."""

from collections.abc import Collection
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.findings import ALLOW, annotated_waivers
from crdbridge.state import records, versions
from crdbridge_converters.crd import KIND, Crd
from crdbridge_converters.values import Object, clone, dig

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NO_BUNDLE = (None, "", "Cg==")
"""Kubebuilder's placeholder is a line break."""


def replacement(file: Crd, live: Crd | None) -> Object:
    """The file's CRD, with the labels and annotations that others have put on the live one."""
    metadata: Object = dict(live.raw["metadata"]) if live else {"name": file.name}
    # A file that was exported from a cluster holds that cluster's records.
    own = {key: text for key, text in file.annotations.items() if key not in (*records.ALL, LAST_APPLIED)}
    annotations = (_annotations_that_stay(file, live) if live else {}) | own
    labels = metadata.get("labels", {}) | (dig(file.raw, "metadata", "labels") or {})
    metadata |= {"annotations": annotations, "labels": labels}
    return {
        "apiVersion": file.raw.get("apiVersion"),
        "kind": KIND,
        "metadata": metadata,
        "spec": dict(file.spec),
    }


def _annotations_that_stay(file: Crd, live: Crd) -> dict[str, str]:
    annotations = {key: text for key, text in live.annotations.items() if key not in (ALLOW, records.CLEANED)}
    if cleaned := [name for name in versions.cleaned(live) if name in versions.idle(file)]:
        annotations[records.CLEANED] = ",".join(cleaned)
    # A waiver is for one change. But what was given up to unserve a version is given up to remove it.
    given_up = [waiver for waiver in annotated_waivers(live) if waiver.partition(":")[0] == Id.CARRIED_ONLY]
    if given_up and set(live.served) & set(versions.idle(file)):
        annotations[ALLOW] = ",".join(given_up)
    return annotations


def conversion_after(file: Crd, live: Crd | None) -> Object | None:
    """A file may move a webhook that no installation owns, but never removes it or empties its caBundle."""
    own: Object | None = clone(file.spec.get("conversion"))
    if live is None or not live.has_webhook:
        return own
    if not file.has_webhook or records.OWNER in live.annotations:
        return dict(live.spec["conversion"])
    place = ("webhookClientConfig",) if file.legacy else ("webhook", "clientConfig")
    config, bundle = (dig(each, *place) for each in (own, live.spec["conversion"]))
    if isinstance(config, dict) and config.get("caBundle") in _NO_BUNDLE and dig(bundle, "caBundle"):
        config["caBundle"] = bundle["caBundle"]
    return own


def rearranged(crd: Crd, kept: Collection[str], served: Collection[str], storage: str) -> Crd:
    entries = [
        entry | {"served": entry["name"] in served, "storage": entry["name"] == storage}
        for entry in crd.spec["versions"]
        if entry["name"] in kept
    ]
    return Crd(crd.raw | {"spec": crd.spec | {"versions": entries}})


def merged(value: Any, patch: Any) -> Any:
    """What a JSON merge patch makes of a value."""
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        if change is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), change)
    return result
