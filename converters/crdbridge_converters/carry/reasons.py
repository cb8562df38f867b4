"""Why a value is carried."""

from enum import Enum, auto

from crdbridge_converters.carry.entry import Entry


class Reason(Enum):
    ONLY_COPY = auto()
    """The other version has no trace of the value."""
    OTHER_FORM = auto()
    """The other version has the field, but would not give this very value back."""
    ABSENCE = auto()
    """The way back would add something that was not there."""
    ORDER = auto()
    """The way back would put a list's items in another order."""


def reason_for(entry: Entry) -> Reason:
    if entry.op == "unset":
        return Reason.ABSENCE
    if entry.op == "order":
        return Reason.ORDER
    return Reason.ONLY_COPY if entry.homeless else Reason.OTHER_FORM
