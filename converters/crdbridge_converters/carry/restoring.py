"""Choosing which carried values return: those that undo no edit made at the other version."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, partial
from itertools import combinations, groupby
from typing import Any, NamedTuple

from crdbridge_converters.carry.entry import PREFIX, Entry
from crdbridge_converters.carry.merged_lists import merged_lists
from crdbridge_converters.carry.placing import Guesses, Locator, Placement, with_entries
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.metadata import problem_with
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import covered
from crdbridge_converters.schema.pruning import pruned_places
from crdbridge_converters.schema.validation import accepts
from crdbridge_converters.values import Object, Place, canonical, clone, decode, encode, encode_sorted, same

_MOST_TRIALS = 512
_MOST_TRIED_IN_PAIRS = 6


class TooManyConflicts(Exception):
    """Telling the carried values from the edits would take more conversions than are allowed."""


def restorable(direction: Direction, entry: Entry) -> bool:
    """Would the direction's target take this entry from a user?"""
    if not _is_ever_carried(direction, entry):
        return False
    return entry.op != "set" or any(
        _fits(schemas[direction.target], entry) for schemas in direction.schemas.each
    )


def has_to_wait(direction: Direction, entry: Entry) -> bool:
    """The target's schema refuses it, but that of an earlier or a later release may not."""
    if not _is_ever_carried(direction, entry) or entry.op == "unset":
        return False
    if entry.op == "order":
        return not direction.schemas.declare(direction.target, entry.field)
    return not restorable(direction, entry)


def _is_ever_carried(direction: Direction, entry: Entry) -> bool:
    field = entry.field
    if field[0] in ("apiVersion", "kind") or any(covered(path, field) for path in direction.back.uncarried):
        return False
    if field[0] == "metadata":
        if len(field) != 3 or field[1] not in ("labels", "annotations") or str(field[2]).startswith(PREFIX):
            return False
        if entry.op == "set" and problem_with(str(field[1]), str(field[2]), entry.value):
            return False
    return entry.op != "order" or (
        type(entry.value) is list and all(type(name) is str for name in entry.value)
    )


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


class Restored(NamedTuple):
    obj: Object
    entries_used: int
    waiting: list[Entry]
    """Those that have their parent still, and must stay on the object until a release can place them."""
    exact: bool
    """It is known to convert back to the incoming object."""


def restore(
    direction: Direction, incoming: bytes, converted: Object, locator: Locator, entries: list[Entry]
) -> Restored:
    """Raises TooManyConflicts."""
    given, doubtful, waiting = [], [], []
    for entry in entries:
        placement = locator.locate(entry) if _is_ever_carried(direction, entry) else None
        if placement is None:
            continue
        if has_to_wait(direction, entry):
            waiting.append(entry)
        elif entry.homeless and not placement.exists and direction.back.has_place_for(entry.field):
            # The other version has since gained the field, so its absence is no edit.
            given.append(placement)
        else:
            doubtful.append(placement)
    trials = Trials(direction, incoming, converted, given)
    if doubtful and not trials.accept_if_unedited(doubtful):
        _accept_unedited(trials, _after_parting_lists(trials, direction, converted, doubtful))
    return Restored(trials.restored(), min(len(trials.accepted), len(entries)), waiting, trials.exact)


class Trials:
    """Tries placements on top of those that it has accepted, by converting the restored object back."""

    def __init__(
        self, direction: Direction, incoming: bytes, converted: Object, given: list[Placement]
    ) -> None:
        """`given` are accepted without a trial."""
        self._direction, self._incoming, self._given = direction, incoming, given
        self._converted = encode(converted)
        self._left = _MOST_TRIALS
        self.accepted = list(given)
        self.exact = False
        """True if the result is known to convert back to the incoming object."""

    def restored(self) -> Object:
        return self._with(self.accepted)

    def accept_if_unedited(self, placements: list[Placement]) -> bool:
        """This alone decides. It accepts all of them, if together they undo no edit."""
        try:
            returned = self._converted_back(self.accepted + placements)
        except ConversionError:
            return False
        exact = encode_sorted(returned) == self._incoming
        if not exact and not self._gaps(returned) <= self._plain_gaps:
            return False
        if not exact and self._hidden_edits(self.accepted + placements, returned):
            return False
        self.accepted += placements
        self.exact = exact
        return True

    def edits_undone_by(self, placements: list[Placement]) -> set[Place] | None:
        """A hint at which are to blame: where the restored object differs after one more round trip.

        These are places of the restored object, as the placements' are. None if the round trip fails.
        """
        try:
            returned = self._converted_back(self.accepted + placements)
            hidden = self._hidden_edits(self.accepted + placements, returned)
            again = self._direction.run(returned)
            return hidden | {place for place, _ in _differences(self._plain_round_trip, again, ())}
        except ConversionError:
            return None

    def _hidden_edits(self, placements: list[Placement], returned: Object) -> set[Place]:
        """Edits that the way back cannot show, since it gives the same for them as for the carried value.

        It caps 15 at 10, say, and a client makes that 20, which it caps too. But 10 and 20 convert to
        different values. `returned` is what the way back gives with these placements.
        """
        try:
            again = self._direction.run(clone(returned))
        except ConversionError:
            return set()
        if encode(again) == self._converted:
            return set()
        restored = self._with(placements)
        replaced = set(_differences(restored, self._with(self._given), ()))
        return {place for place, _ in replaced.difference(_differences(restored, again, ()))}

    def _converted_back(self, placements: list[Placement]) -> Object:
        self._left -= 1
        if self._left < 0:
            raise TooManyConflicts
        return self._direction.back.run(self._with(placements))

    def _with(self, placements: list[Placement]) -> Object:
        return with_entries(decode(self._converted), placements)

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


def _after_parting_lists(
    trials: Trials, direction: Direction, converted: Object, placements: list[Placement]
) -> list[Placement]:
    """Accepts what parts the merged lists again, and returns the placements that are left to try."""
    merged = merged_lists(converted, placements)
    unsolved: list[Placement] = []
    is_allowed = partial(restorable, direction)
    _try_side_by_side(trials, {each.place: each.guesses(is_allowed, unsolved) for each in merged})
    used = {placement for each in merged for placement in each.placements}
    return [placement for placement in placements if placement not in used] + unsolved


def _accept_unedited(trials: Trials, placements: list[Placement]) -> None:
    """Finds the placements that undo no edit, with no more conversions for a larger object.

    An edit to one item says nothing of the others. So the placements that are near an edit form a group, and
    each conversion tries one guess for every group at once. Raises TooManyConflicts.
    """
    rounds: list[dict[Place, list[Placement]]] = []
    # Setting one edit's placements aside can show another edit, as where two fields make one value.
    while placements and not trials.accept_if_unedited(placements):
        groups = _near(trials.edits_undone_by(placements) or {()}, placements)
        rounds.append(groups)
        suspects = {placement for group in groups.values() for placement in group}
        placements = [placement for placement in placements if placement not in suspects]
    for groups in reversed(rounds):
        _try_side_by_side(trials, {place: _guesses(group) for place, group in groups.items()})


def _try_side_by_side(trials: Trials, guessing: dict[Place, Guesses]) -> None:
    """Each group's guesses bear only on what is under its place."""
    current = {place: guess for place, guesses in guessing.items() if (guess := next(guesses, None))}
    while current:
        accepted = _accept_some(trials, current)
        following = {place: _next_guess(guessing[place], place in accepted) for place in current}
        current = {place: guess for place, guess in following.items() if guess}


def _accept_some(trials: Trials, guesses: dict[Place, list[Placement]]) -> set[Place]:
    """Returns the places whose guesses were accepted."""
    if trials.accept_if_unedited(_all_of(guesses.values())):
        return set(guesses)
    if len(guesses) == 1:
        return set()
    edits = trials.edits_undone_by(_all_of(guesses.values())) or set()
    blamed = {_nearest(place, guesses) for place in edits}
    # A guess may change a field beside its own, and their parent's guess must not pay for that.
    blamed -= {place[:length] for place in blamed if place for length in range(len(place))}
    rest = [place for place in guesses if place not in blamed]
    if len(rest) < len(guesses):
        return _accept_some(trials, {place: guesses[place] for place in rest}) if rest else set()
    # Nothing shows which is to blame.
    halves = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    return set().union(*(_accept_some(trials, {place: guesses[place] for place in half}) for half in halves))


def _next_guess(guesses: Guesses, was_accepted: bool) -> list[Placement] | None:
    try:
        return guesses.send(was_accepted)
    except StopIteration:
        return None


def _near(edits: Iterable[Place], placements: list[Placement]) -> dict[Place, list[Placement]]:
    """For each edit, the placements under the nearest place that has any."""
    occupied = {each.target[:length] for each in placements for length in range(len(each.target) + 1)}
    scopes = {_nearest(place, occupied) for place in edits}
    groups = defaultdict(list)
    for placement in placements:
        if (scope := _nearest(placement.target, scopes)) is not None:
            groups[scope].append(placement)
    return groups


def _nearest(place: Place, among: Collection[Place | None]) -> Place | None:
    """The place itself, or its closest parent."""
    return next((place[:length] for length in range(len(place), -1, -1) if place[:length] in among), None)


def _guesses(placements: list[Placement]) -> Guesses:
    """All, then halves of what fails, and last a few at a time, since some are right only together."""
    # A value must be back before the one that stands in for it can go.
    ordered = sorted(placements, key=lambda placement: (_family(placement), placement.entry.op != "set"))
    waiting, left = [ordered], []
    while waiting:
        guess = waiting.pop()
        if (yield guess):
            continue
        if len(guess) == 1:
            left += guess
        else:
            waiting += reversed(_halves(guess))
    if len(left) <= _MOST_TRIED_IN_PAIRS and any(p.entry.op == "order" and p not in left for p in placements):
        # An item that undoes an edit at the end of its list may undo none in its old place.
        for placement in list(left):
            if (yield [placement]):
                left.remove(placement)
    if 2 <= len(left) <= _MOST_TRIED_IN_PAIRS and len(placements) > 2:
        taken: set[Placement] = set()
        for size in (2, 3):
            for together in combinations(left, size):
                if taken.isdisjoint(together) and (yield list(together)):
                    taken.update(together)


def _halves(placements: list[Placement]) -> list[list[Placement]]:
    """Siblings often stand or fall together, so they are parted last."""
    families = [list(family) for _, family in groupby(placements, _family)]
    cut = sum(map(len, families[: len(families) // 2])) or len(placements) // 2
    return [placements[:cut], placements[cut:]]


def _family(placement: Placement) -> bytes:
    return canonical(clone(placement.entry.path[:-1]))


def _all_of(groups: Iterable[list[Placement]]) -> list[Placement]:
    return [placement for group in groups for placement in group]
