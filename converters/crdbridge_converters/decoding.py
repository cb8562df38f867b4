"""Decoding one object as the apiserver sends it. Half of it is metadata, which few conversions read."""

from typing import Any, NewType, TypeAlias

import msgspec
from msgspec import UNSET, UnsetType

from crdbridge_converters.values import Object, checked_clone, decode, too_deep

_LEVELS = 9
"""Of objects. Each doubles the time that msgspec takes to prepare the type."""


def _nested(levels: int) -> Any:
    """A type that nearly every value has. msgspec checks it at no cost, which saves a pass for the depth.

    It has no list directly in a list.
    """
    scalar = str | int | float | bool | None
    value: Any = scalar
    for _ in range(levels):
        item = scalar | dict[str, value]
        value = NewType("value", item | list[item])  # type: ignore[valid-newtype, no-redef, misc]
    return value


_SHALLOW: TypeAlias = _nested(_LEVELS)  # type: ignore[valid-type]
_decode_shallow = msgspec.json.Decoder(_SHALLOW).decode


def clone_encoded(value: Any, data: bytes) -> Any:
    """`checked_clone(value)`, where `data` is `encode(value)`."""
    try:
        copy = _decode_shallow(data)
    except msgspec.ValidationError:
        return checked_clone(value)
    return copy if copy == value else checked_clone(value)


class Metadata(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """Kubernetes' ObjectMeta. Decoding it checks its types, and so its depth. Encoding gives it back."""

    annotations: dict[str, str] | UnsetType = UNSET
    creation_timestamp: str | UnsetType | None = UNSET
    deletion_grace_period_seconds: int | UnsetType = UNSET
    deletion_timestamp: str | UnsetType = UNSET
    finalizers: list[str] | UnsetType = UNSET
    generate_name: str | UnsetType = UNSET
    generation: int | UnsetType = UNSET
    labels: dict[str, str] | UnsetType = UNSET
    managed_fields: msgspec.Raw = UNSET  # type: ignore[assignment]  # msgspec allows no Raw in a union.
    name: str | UnsetType = UNSET
    namespace: str | UnsetType = UNSET
    owner_references: list[dict[str, str | bool]] | UnsetType = UNSET
    resource_version: str | UnsetType = UNSET
    self_link: str | UnsetType = UNSET
    uid: str | UnsetType = UNSET

    def for_converters(self) -> Object:
        """A copy as a dict, less managedFields."""
        plain: Object = msgspec.to_builtins(msgspec.structs.replace(self, managed_fields=UNSET))
        return plain


class _Usual(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """An object with these fields is read in one pass."""

    api_version: str
    kind: str
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _SHALLOW = UNSET
    status: _SHALLOW = UNSET


_decode_usual = msgspec.json.Decoder(_Usual).decode
_decode_parts = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_metadata = msgspec.json.Decoder(Metadata).decode


def decode_object(data: msgspec.Raw) -> Object:
    """Its metadata is a Metadata if that fits, unless the object is too deep. Raises what msgspec does."""
    try:
        usual = _decode_usual(data)
    except msgspec.ValidationError:
        return _decode_any(data)
    obj = {"apiVersion": usual.api_version, "kind": usual.kind, "metadata": usual.metadata}
    if usual.spec is not UNSET:
        obj["spec"] = usual.spec
    if usual.status is not UNSET:
        obj["status"] = usual.status
    return obj


def with_plain_metadata(obj: Object) -> Object:
    """With a dict in the place of a Metadata. managedFields stay as bytes."""
    metadata = obj.get("metadata")
    if type(metadata) is not Metadata:
        return obj
    plain = metadata.for_converters()
    if isinstance(metadata.managed_fields, msgspec.Raw):
        plain["managedFields"] = metadata.managed_fields
    return obj | {"metadata": plain}


def _decode_any(data: msgspec.Raw) -> Object:
    parts = _decode_parts(data).items()
    obj = {name: _metadata(part) if name == "metadata" else decode(part) for name, part in parts}
    return with_plain_metadata(obj) if too_deep(obj) else obj


def _metadata(data: msgspec.Raw) -> Any:
    try:
        return _decode_metadata(data)
    except msgspec.ValidationError:
        if memoryview(data)[0] != ord("{"):
            return decode(data)
        parts = _decode_parts(data).items()
        return {name: part if name == "managedFields" else decode(part) for name, part in parts}
