"""Choosing which carried values return: those that undo no edit made at the other version."""

from functools import partial
from typing import NamedTuple

from crdbridge_converters.carry.entry import PREFIX, Entry
from crdbridge_converters.carry.item_contents import ItemContents
from crdbridge_converters.carry.locating import Locator
from crdbridge_converters.carry.merged_lists import merged_lists
from crdbridge_converters.carry.patching import Patch
from crdbridge_converters.carry.suspects import accept_unedited, try_side_by_side
from crdbridge_converters.carry.trials import Trials
from crdbridge_converters.direction import Direction
from crdbridge_converters.metadata import problem_with
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import covered
from crdbridge_converters.schema.pruning import pruned_places
from crdbridge_converters.schema.validation import accepts
from crdbridge_converters.values import Object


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
    direction: Direction, incoming: bytes, converted: Object, contents: ItemContents, entries: list[Entry]
) -> Restored:
    """Raises TooManyConflicts."""
    locator = Locator(direction, converted, contents)
    given, doubtful, waiting = [], [], []
    for entry in entries:
        patch = locator.locate(entry) if _is_ever_carried(direction, entry) else None
        if patch is None:
            continue
        if has_to_wait(direction, entry):
            waiting.append(entry)
        elif entry.homeless and not patch.exists and direction.back.has_place_for(entry.field):
            given.append(patch)  # The other version has since gained the field, so its absence is no edit.
        else:
            doubtful.append(patch)
    trials = Trials(direction, incoming, converted, given)
    if doubtful and not trials.accept_if_unedited(doubtful):
        accept_unedited(trials, _after_parting_lists(trials, direction, converted, doubtful))
    return Restored(trials.restored(), min(len(trials.accepted), len(entries)), waiting, trials.exact)


def _after_parting_lists(
    trials: Trials, direction: Direction, converted: Object, patches: list[Patch]
) -> list[Patch]:
    """Accepts what parts the merged lists again, and returns the patches that are left to try."""
    merged = merged_lists(converted, patches)
    unsolved: list[Patch] = []
    is_allowed = partial(restorable, direction)
    try_side_by_side(trials, {each.place: each.guesses(is_allowed, unsolved) for each in merged})
    used = {patch for each in merged for patch in each.patches}
    return [patch for patch in patches if patch not in used] + unsolved
