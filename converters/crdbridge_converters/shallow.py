"""A type that nearly every value has. msgspec checks it at no cost, which saves a pass for the depth."""

from typing import Any, NewType

import msgspec

from crdbridge_converters.values import checked_clone

_LEVELS = 9
"""Of objects. Each doubles the time that msgspec takes to prepare the type."""


def _nested(levels: int) -> Any:
    """It has no list directly in a list."""
    scalar = str | int | float | bool | None
    value: Any = scalar
    for _ in range(levels):
        item = scalar | dict[str, value]
        value = NewType("value", item | list[item])  # type: ignore[valid-newtype, no-redef, misc]
    return value


SHALLOW = _nested(_LEVELS)
_decode_shallow = msgspec.json.Decoder(SHALLOW).decode


def clone_encoded(value: Any, data: bytes) -> Any:
    """`checked_clone(value)`, where `data` is `encode(value)`."""
    try:
        copy = _decode_shallow(data)
    except msgspec.ValidationError:
        return checked_clone(value)
    return copy if copy == value else checked_clone(value)
