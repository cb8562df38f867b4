"""Trying carried values against the incoming object, by converting the restored one back."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from crdbridge_converters.carry.patching import Patch, patched
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.values import Object, Place, canonical, decode, encode, encode_sorted, same

_MOST_TRIALS = 512


class TooManyConflicts(Exception):
    """Telling the carried values from the edits would take more conversions than are allowed."""


class Trials:
    """It keeps the patches that have been accepted, and tries others on top of them."""

    def __init__(self, direction: Direction, incoming: bytes, converted: Object, given: list[Patch]) -> None:
        """`given` are accepted without a trial."""
        self._direction, self._incoming, self._given = direction, incoming, given
        self._converted = encode(converted)
        self._left = _MOST_TRIALS
        self.accepted = list(given)
        self.exact = False
        """True if the result is known to convert back to the incoming object."""

    def restored(self) -> Object:
        return self._with(self.accepted)

    def accept_if_unedited(self, patches: list[Patch]) -> bool:
        """This alone decides. It accepts all of them, if together they undo no edit."""
        try:
            returned = self._converted_back(self.accepted + patches)
        except ConversionError:
            return False
        exact = encode_sorted(returned) == self._incoming
        if not exact and not self._gaps(returned) <= self._plain_gaps:
            return False
        self.accepted += patches
        self.exact = exact
        return True

    def edits_undone_by(self, patches: list[Patch]) -> set[Place] | None:
        """A hint at which are to blame: where the restored object differs after one more round trip.

        These are places of the restored object, as the patches' are. None if the round trip fails.
        """
        try:
            again = self._direction.run(self._converted_back(self.accepted + patches))
            return {place for place, _ in _differences(self._plain_round_trip, again, ())}
        except ConversionError:
            return None

    def _converted_back(self, patches: list[Patch]) -> Object:
        self._left -= 1
        if self._left < 0:
            raise TooManyConflicts
        return self._direction.back.run(self._with(patches))

    def _with(self, patches: list[Patch]) -> Object:
        return patched(decode(self._converted), patches)

    @cached_property
    def _plain_round_trip(self) -> Object:
        return self._direction.run(self._converted_back(self._given))

    @cached_property
    def _plain_gaps(self) -> set[tuple[Place, bytes]]:
        """What the way back loses anyway, such as fields that only the incoming version has."""
        try:
            return self._gaps(self._converted_back(self._given))
        except ConversionError:
            return set()

    def _gaps(self, returned: Object) -> set[tuple[Place, bytes]]:
        return set(_differences(self._expected, self._as_stored(returned), ()))

    @cached_property
    def _expected(self) -> Object:
        return self._as_stored(decode(self._incoming))

    def _as_stored(self, obj: Object) -> Object:
        self._direction.source_schema.apply_defaults(obj)
        obj["metadata"] = {key: value for key, value in obj["metadata"].items() if value}
        return obj


def _differences(expected: Any, found: Any, place: Place) -> Iterator[tuple[Place, bytes]]:
    """Each place where they differ, with what is found there. A null field is an absent one."""
    if type(expected) is list and type(found) is list and len(expected) == len(found):
        for at, (left, right) in enumerate(zip(expected, found, strict=True)):
            if not same(left, right):
                yield from _differences(left, right, (*place, at))
    elif {type(expected), type(found)} in ({dict}, {dict, type(None)}):
        if type(expected) is not type(found):
            yield place, b"{}" if expected is None else b"null"
        for name in {**(expected or {}), **(found or {})}:
            left, right = (expected or {}).get(name), (found or {}).get(name)
            if not same(left, right):
                yield from _differences(left, right, (*place, name))
    else:
        yield place, canonical(found, nulls=False)
