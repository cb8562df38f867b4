"""What a CustomResourceDefinition says, in either API version's layout."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from crdbridge_converters.errors import InputError
from crdbridge_converters.schema.node import CEL, LIST_KEYS, Schema
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, Place, dig, show
from crdbridge_converters.xrd import XRD, OwnField, own_fields, rendered

KIND = "CustomResourceDefinition"
V1 = "apiextensions.k8s.io/v1"
V1BETA1 = "apiextensions.k8s.io/v1beta1"

_VERSION_NAME = re.compile(r"v([0-9]{1,18})(?:(alpha|beta)([0-9]{1,18}))?")
_NUMBER = (int, float)
_KEYWORD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("type", "pattern", "format"), str),
    **dict.fromkeys(("required", "enum", "allOf", "anyOf", "oneOf", CEL, LIST_KEYS), list),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), _NUMBER),
    **{bound + what: _NUMBER for bound in ("min", "max") for what in ("Length", "Items", "Properties")},
    "properties": dict,
    "not": dict,
    "items": (dict, list),
    "additionalProperties": (dict, bool),
}
_SPEC_TYPES = {
    **dict.fromkeys(("group", "version", "scope"), str),
    **dict.fromkeys(("names", "conversion", "validation", "subresources"), dict),
    **dict.fromkeys(("versions", "additionalPrinterColumns"), list),
}
_VERSION_TYPES = {
    "schema": dict,
    "subresources": dict,
    "additionalPrinterColumns": list,
    "selectableFields": list,
}


Schemas = dict[str, Schema]
"""By version."""


class CrdError(InputError):
    def __init__(self, reason: str, place: Place = ()) -> None:
        super().__init__(f"{render(place)} {reason}" if place else reason)
        self.place = place


@dataclass(frozen=True)
class Version:
    name: str
    served: bool
    storage: bool
    schema: Schema
    has_status: bool
    scale: Object
    """The settings of its scale subresource. Empty if it has none."""


class Crd:
    """Read-only. Fragments are fine, as long as they name a version."""

    def __init__(self, raw: Object) -> None:
        """An XRD gives the CRD of its composite resource."""
        self.claim: Crd | None = None
        if raw.get("kind") == XRD:
            self.claim = Crd(rendered(raw, is_claim=True)) if dig(raw, "spec", "claimNames") else None
            raw = rendered(raw, is_claim=False)
        if raw.get("kind", KIND) != KIND:
            raise CrdError(f"is {show(raw['kind'])}, not {KIND}", ("kind",))
        spec = _typed(raw, {"spec": dict, "metadata": dict}, ()).get("spec") or {}
        _typed(spec, _SPEC_TYPES, ("spec",))
        _check_columns(spec, ("spec",))
        _typed(raw.get("metadata") or {}, {"name": str, "annotations": dict}, ("metadata",))
        _typed(spec.get("conversion") or {}, {"webhook": dict}, ("spec", "conversion"))
        self.raw = raw
        self.spec: Object = spec
        self.legacy = raw.get("apiVersion") == V1BETA1
        self.group: str = spec.get("group") or ""
        self.kind: str = dig(spec, "names", "kind") or ""
        self.plural: str = dig(spec, "names", "plural") or ""
        self.name: str = dig(raw, "metadata", "name") or f"{self.plural}.{self.group}"
        self.namespaced = spec.get("scope") != "Cluster"
        self.prunes = not spec.get("preserveUnknownFields", self.legacy)
        self.annotations: dict[str, str] = dig(raw, "metadata", "annotations") or {}
        self.stored_versions: list[str] = dig(raw, "status", "storedVersions") or []
        self.revision: str = dig(raw, "metadata", "resourceVersion") or ""
        self.has_webhook = dig(spec, "conversion", "strategy") == "Webhook"
        self.versions = {version.name: version for version in self._read_versions()}
        if not self.versions:
            raise CrdError("names no version", ("spec",))
        self.schemas: Schemas = {name: version.schema for name, version in self.versions.items()}
        self.served = [name for name, version in self.versions.items() if version.served]
        marked = (name for name, version in self.versions.items() if version.storage)
        self.storage = next(marked, next(iter(self.versions)))

    def _read_versions(self) -> Iterator[Version]:
        entries = self.spec.get("versions") or []
        if not entries and self.spec.get("version"):
            entries = [{"name": self.spec["version"], "storage": True}]
        shared = dig(self.spec, "validation", "openAPIV3Schema")
        _check_schema(shared, ("spec", "validation", "openAPIV3Schema"))
        for index, entry in enumerate(entries):
            place: Place = ("spec", "versions", index)
            if not isinstance(dig(entry, "name"), str):
                raise CrdError("has no name", place)
            if any(other["name"] == entry["name"] for other in entries[:index]):
                raise CrdError(f"repeats the name {show(entry['name'])}", place)
            _check_columns(_typed(entry, _VERSION_TYPES, place), place)
            own = dig(entry, "schema", "openAPIV3Schema")
            _check_schema(own, (*place, "schema", "openAPIV3Schema"))
            raw = own or shared
            schema = Schema(raw, root=True, prunes=self.prunes and raw is not None)
            subresources = entry.get("subresources") or self.spec.get("subresources") or {}
            status = subresources.get("status") is not None
            scale = _typed(subresources, {"scale": dict}, (*place, "subresources")).get("scale") or {}
            served = entry.get("served") is not False
            yield Version(entry["name"], served, entry.get("storage") is True, schema, status, scale)

    @cached_property
    def xrd(self) -> Object | None:
        """The reference to the XRD that Crossplane makes this CRD from, if it does."""
        owners = dig(self.raw, "metadata", "ownerReferences") or ()
        return next((each for each in owners if dig(each, "kind") == XRD), None)

    @cached_property
    def crossplanes_fields(self) -> list[OwnField]:
        """They are the same at every version, and no converter sees them."""
        has_claims = (
            dig(self.schemas[self.storage].raw, "properties", "spec", "properties", "crossplane") is None
        )
        return own_fields(self.xrd.get("name") != self.name, has_claims) if self.xrd else []

    @cached_property
    def established(self) -> bool:
        conditions = dig(self.raw, "status", "conditions") or ()
        return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

    def setting(self, version: str, key: str) -> Any:
        """A version's own, or the one that v1beta1 lets all versions share."""
        entry: Object = next(
            (each for each in self.spec.get("versions") or () if each["name"] == version), {}
        )
        return entry.get(key) or self.spec.get(key)

    def version_of(self, obj: Any) -> str | None:
        """The version that an object names, if it is of this kind."""
        group, _, version = str(dig(obj, "apiVersion")).partition("/")
        return version if (group, dig(obj, "kind")) == (self.group, self.kind) else None


def in_version_order(names: Iterable[str]) -> list[str]:
    """Kubernetes' version priority, lowest first: other names, alphas, betas, then stable versions."""
    return sorted(sorted(names, reverse=True), key=_priority)


def _priority(name: str) -> tuple[int, ...]:
    match = _VERSION_NAME.fullmatch(name)
    if not match:
        return ()
    major, stage, minor = match.groups()
    return ("alpha", "beta", None).index(stage), int(major), int(minor or 0)


def _typed(node: Object, types: dict[str, Any], place: Place) -> Object:
    for key, value in node.items():
        if key in types and value is not None and not isinstance(value, types[key]):
            raise CrdError(f"cannot be {show(value)}", (*place, key))
    return node


def _check_columns(parent: Object, place: Place) -> None:
    for index, column in enumerate(parent.get("additionalPrinterColumns") or ()):
        if not isinstance(column, dict):
            raise CrdError(f"cannot be {show(column)}", (*place, "additionalPrinterColumns", index))


def _check_schema(node: Any, place: Place) -> None:
    if node is None:
        return
    if not isinstance(node, dict):
        raise CrdError(f"must be a schema, not {show(node)}", place)
    _typed(node, _KEYWORD_TYPES, place)
    for name, child in (node.get("properties") or {}).items():
        _check_schema(child, (*place, "properties", name))
    for key in ("required", LIST_KEYS):
        if not all(isinstance(name, str) for name in node.get(key) or ()):
            raise CrdError(f"must list names, not {show(node[key])}", (*place, key))
    for key in ("allOf", "anyOf", "oneOf"):
        for index, branch in enumerate(node.get(key) or ()):
            _check_schema("null" if branch is None else branch, (*place, key, index))
    for key in ("items", "additionalProperties", "not"):
        if isinstance(node.get(key), dict):
            _check_schema(node[key], (*place, key))
