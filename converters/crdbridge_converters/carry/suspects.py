"""Finding the carried values that undo an edit, with no more conversions for a larger object.

An edit to one item says nothing of the others. So the patches that are near an edit form a group, and each
conversion tries one guess for every group at once.
"""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterable
from itertools import combinations, groupby

from crdbridge_converters.carry.patching import Patch
from crdbridge_converters.carry.trials import Trials
from crdbridge_converters.values import Place, canonical, clone

Guesses = Generator[list[Patch], bool, None]
"""Yields patches to try together, and is sent whether they were accepted."""

_MOST_TRIED_IN_PAIRS = 6


def accept_unedited(trials: Trials, patches: list[Patch]) -> None:
    """Raises TooManyConflicts."""
    rounds: list[dict[Place, list[Patch]]] = []
    # Setting one edit's patches aside can show another edit, as where two fields make one value.
    while patches and not trials.accept_if_unedited(patches):
        groups = _near(trials.edits_undone_by(patches) or {()}, patches)
        rounds.append(groups)
        suspects = {patch for group in groups.values() for patch in group}
        patches = [patch for patch in patches if patch not in suspects]
    for groups in reversed(rounds):
        try_side_by_side(trials, {place: _guesses(group) for place, group in groups.items()})


def try_side_by_side(trials: Trials, guessing: dict[Place, Guesses]) -> None:
    """Each group's guesses bear only on what is under its place."""
    current = {place: guess for place, guesses in guessing.items() if (guess := next(guesses, None))}
    while current:
        accepted = _accept_some(trials, current)
        following = {place: _next_guess(guessing[place], place in accepted) for place in current}
        current = {place: guess for place, guess in following.items() if guess}


def _accept_some(trials: Trials, guesses: dict[Place, list[Patch]]) -> set[Place]:
    """Returns the places whose guesses were accepted."""
    if trials.accept_if_unedited(_all_of(guesses.values())):
        return set(guesses)
    if len(guesses) == 1:
        return set()
    edits = trials.edits_undone_by(_all_of(guesses.values())) or set()
    blamed = {_nearest(place, guesses) for place in edits}
    rest = [place for place in guesses if place not in blamed]
    if len(rest) < len(guesses):
        return _accept_some(trials, {place: guesses[place] for place in rest}) if rest else set()
    # Nothing shows which is to blame.
    halves = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    return set().union(*(_accept_some(trials, {place: guesses[place] for place in half}) for half in halves))


def _next_guess(guesses: Guesses, was_accepted: bool) -> list[Patch] | None:
    try:
        return guesses.send(was_accepted)
    except StopIteration:
        return None


def _near(edits: Iterable[Place], patches: list[Patch]) -> dict[Place, list[Patch]]:
    """For each edit, the patches under the nearest place that has any."""
    having_patches = {patch.target[:length] for patch in patches for length in range(len(patch.target) + 1)}
    scopes = {_nearest(place, having_patches) for place in edits}
    groups = defaultdict(list)
    for patch in patches:
        if (scope := _nearest(patch.target, scopes)) is not None:
            groups[scope].append(patch)
    return groups


def _nearest(place: Place, among: Collection[Place | None]) -> Place | None:
    """The place itself, or its closest parent."""
    return next((place[:length] for length in range(len(place), -1, -1) if place[:length] in among), None)


def _guesses(patches: list[Patch]) -> Guesses:
    """All, then halves of what fails, and last a few at a time, since some are right only together."""
    # A value must be back before the one that stands in for it can go.
    ordered = sorted(patches, key=lambda patch: (_family(patch), patch.entry.op != "set"))
    waiting, left = [ordered], []
    while waiting:
        guess = waiting.pop()
        if (yield guess):
            continue
        if len(guess) == 1:
            left += guess
        else:
            waiting += reversed(_halves(guess))
    if len(left) <= _MOST_TRIED_IN_PAIRS and any(p.entry.op == "order" and p not in left for p in patches):
        # An item that undoes an edit at the end of its list may undo none in its old place.
        for patch in list(left):
            if (yield [patch]):
                left.remove(patch)
    if 2 <= len(left) <= _MOST_TRIED_IN_PAIRS and len(patches) > 2:
        taken: set[Patch] = set()
        for size in (2, 3):
            for together in combinations(left, size):
                if taken.isdisjoint(together) and (yield list(together)):
                    taken.update(together)


def _halves(patches: list[Patch]) -> list[list[Patch]]:
    """Siblings often stand or fall together, so they are parted last."""
    families = [list(family) for _, family in groupby(patches, _family)]
    cut = sum(map(len, families[: len(families) // 2])) or len(patches) // 2
    return [patches[:cut], patches[cut:]]


def _family(patch: Patch) -> bytes:
    return canonical(clone(patch.entry.path[:-1]))


def _all_of(groups: Iterable[list[Patch]]) -> list[Patch]:
    return [patch for group in groups for patch in group]
