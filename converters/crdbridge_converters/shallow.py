"""A type that nearly every value has. msgspec checks it at no cost, which saves a pass for the depth."""

from typing import Any, NewType

import msgspec

from crdbridge_converters.values import checked_clone

_LEVELS = 9
"""Of objects. Each doubles the time that msgspec takes to prepare the type."""


def _nested(levels: int) -> Any:
    """It has no list directly in a list, and no float, since that would let NaN and Decimal in."""
    scalar = str | int | bool | None
    value: Any = scalar
    for _ in range(levels):
        item = scalar | dict[str, value]
        value = NewType("value", item | list[item])  # type: ignore[valid-newtype, no-redef, misc]
    return value


SHALLOW = _nested(_LEVELS)


class _Holder(msgspec.Struct, gc=False):
    """msgspec prepares a Struct's types once, and any other type at every call."""

    value: SHALLOW  # type: ignore[valid-type]


def clone_encodable(value: Any) -> Any:
    """`checked_clone`, for a value that `encode` has taken."""
    try:
        copy = msgspec.convert({"value": value}, _Holder).value
    except msgspec.ValidationError:
        return checked_clone(value)
    return copy if copy == value else checked_clone(value)
