"""Choosing which carried values return: those that undo no edit made at the other version."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any

from crdbridge_converters.carry.entry import PREFIX, Entry
from crdbridge_converters.carry.items import DefaultedLists
from crdbridge_converters.carry.patching import Locator, Patch, patched
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.metadata import problem_with
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import covered
from crdbridge_converters.schema.pruning import pruned_places
from crdbridge_converters.schema.validation import accepts
from crdbridge_converters.values import Object, Place, canonical, clone, decode, encode, encode_sorted, same

_TRIALS = 512


class TooManyConflicts(Exception):
    """Telling the carried values from the edits would take more conversions than are allowed."""


def restorable(direction: Direction, entry: Entry) -> bool:
    """Would the direction's target take this entry from a user?"""
    field = entry.field
    if field[0] in ("apiVersion", "kind") or any(covered(path, field) for path in direction.back.uncarried):
        return False
    if field[0] == "metadata" and not (
        len(field) == 3 and field[1] in ("labels", "annotations") and not str(field[2]).startswith(PREFIX)
    ):
        return False
    if entry.op == "unset":
        return True
    if entry.op == "order":
        return type(entry.value) is list and all(type(name) is str for name in entry.value)
    if field[0] == "metadata" and problem_with(str(field[1]), str(field[2]), entry.value):
        return False
    return any(_fits(schemas[direction.target], entry) for schemas in direction.schemas.each)


def _fits(root: Schema, entry: Entry) -> bool:
    field = entry.field
    schema = root.at(field)
    if schema is None or not accepts(schema, entry.value) or pruned_places(schema, entry.value):
        return False
    # A selector's key fields are written too, where it makes an item.
    return all(
        (key := root.at((*field[: at + 1], name))) and (value is None or accepts(key, value))
        for at, step in enumerate(entry.path)
        if isinstance(step, dict) and at >= entry.parent
        for name, value in step.items()
    )


class Restorer:
    def __init__(self, direction: Direction, incoming: bytes, converted: Object) -> None:
        self._direction, self._incoming, self._converted = direction, incoming, converted
        self._trials = _TRIALS
        self._accepted: list[Patch] = []
        self.exact = False
        """True if the result is known to convert back to the incoming object."""

    def restore(self, entries: list[Entry]) -> tuple[Object, int]:
        """The restored object, and how many entries went into it. Raises TooManyConflicts."""
        locator = Locator(self._direction, self._converted, DefaultedLists(self._direction, self._incoming))
        located = [
            patch
            for entry in entries
            if restorable(self._direction, entry) and (patch := locator.locate(entry))
        ]
        self._base = encode(self._converted)
        # Where the other version has since gained the field, its absence there is no edit.
        self._accepted = [
            patch
            for patch in located
            if patch.entry.homeless
            and not patch.exists
            and self._direction.back.has_place_for(patch.entry.field)
        ]
        self._given = list(self._accepted)
        doubtful = [patch for patch in located if patch not in self._given]
        if doubtful and not self._try(doubtful):
            self._accept_unedited(doubtful)
        return self._with([]), len(self._accepted)

    def _accept_unedited(self, patches: list[Patch]) -> None:
        """An edit shows where a round trip of the candidate differs from the plain conversion."""
        edited: set[Place] = set()
        with suppress(ConversionError):
            again = self._direction.run(self._direction.back.run(self._with(patches)))
            edited = {place for place, _ in _differences(self._converted, again, ())}
        clear: list[Patch] = []
        near: list[Patch] = []
        for patch in patches:
            place = (*patch.place, *patch.entry.field[len(patch.place) :])
            if place in edited:
                continue
            if any(place[:cut] in edited for cut in range(len(place))):
                near.append(patch)
            else:
                clear.append(patch)
        self._bisect(clear)
        with suppress(TooManyConflicts):
            self._bisect(near)

    def _bisect(self, patches: list[Patch]) -> None:
        if not patches or self._try(patches) or len(patches) == 1:
            return
        # Siblings often stand or fall together, and a value must be back before its stand-in can go.
        patches = sorted(patches, key=lambda patch: (_family(patch), patch.entry.op != "set"))
        families = [list(family) for _, family in groupby(patches, _family)]
        cut = sum(map(len, families[: len(families) // 2])) or len(patches) // 2
        self._bisect(patches[:cut])
        self._bisect(patches[cut:])

    def _try(self, patches: list[Patch]) -> bool:
        self._trials -= 1
        if self._trials < 0:
            raise TooManyConflicts
        try:
            returned = self._direction.back.run(self._with(patches))
        except ConversionError:
            return False
        exact = encode_sorted(returned) == self._incoming
        if not exact and not self._gaps(returned) <= self._plain_gaps:
            return False
        self._accepted += patches
        self.exact = exact
        return True

    def _with(self, patches: list[Patch]) -> Object:
        return patched(decode(self._base), self._accepted + patches)

    @cached_property
    def _plain_gaps(self) -> set[tuple[Place, bytes]]:
        """What the way back loses anyway, such as fields that only the incoming version has."""
        try:
            return self._gaps(self._direction.back.run(patched(decode(self._base), self._given)))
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


def _family(patch: Patch) -> bytes:
    return canonical(clone(patch.entry.path[:-1]))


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
