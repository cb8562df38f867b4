"""Decoding one object of a review. managedFields stays as bytes: it is large, and no converter sees it."""

from typing import Any

import msgspec

from crdbridge_converters.values import Object, decode

_BRACE = ord("{")


class _Usual(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """An object with these fields is read in one pass."""

    api_version: Any
    kind: Any
    metadata: dict[str, msgspec.Raw]
    spec: Any = msgspec.UNSET
    status: Any = msgspec.UNSET


_decode_usual = msgspec.json.Decoder(_Usual).decode
_decode_parts = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def decode_object(raw: msgspec.Raw) -> Object:
    """Raises what msgspec does."""
    try:
        usual = _decode_usual(raw)
    except msgspec.ValidationError:
        return _decode_any(raw)
    obj = {"apiVersion": usual.api_version, "kind": usual.kind, "metadata": _metadata(usual.metadata)}
    if usual.spec is not msgspec.UNSET:
        obj["spec"] = usual.spec
    if usual.status is not msgspec.UNSET:
        obj["status"] = usual.status
    return obj


def _decode_any(raw: msgspec.Raw) -> Object:
    obj = {}
    for name, part in _decode_parts(raw).items():
        is_metadata = name == "metadata" and memoryview(part)[0] == _BRACE
        obj[name] = _metadata(_decode_parts(part)) if is_metadata else decode(part)
    return obj


def _metadata(parts: dict[str, msgspec.Raw]) -> Object:
    return {name: part if name == "managedFields" else decode(part) for name, part in parts.items()}
