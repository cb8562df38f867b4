"""How likely it is that a field of one version is a field of the next, under another name."""

from crdbridge.scaffold.field import Field
from crdbridge.scaffold.value_rules import value_change


def _shared(left: set[str], right: set[str]) -> float:
    return len(left & right) / (len(left | right) or 1)


def rename_score(old: Field, new: Field) -> float:
    """Higher where `new` is likelier to be `old` renamed. Zero where that is not worth suggesting."""
    overlap = _Overlap(old, new)
    if old.type != new.type or not _count_alike(old, new):
        return overlap.score() if overlap.suggests_a_changed_value() else 0
    is_container = old.members or new.members
    likely = overlap.suggests_one_container() if is_container else overlap.suggests_one_value()
    return overlap.score() if likely else 0


def _count_alike(old: Field, new: Field) -> bool:
    """A unit that only a description states may just have been left unsaid in the other."""
    if old.unit and new.unit:
        return old.unit == new.unit
    return not old.is_number or old.named_unit == new.named_unit


def _is_nested_as(flat: Field, nested: Field) -> bool:
    """As `keySize` is in `privateKey.size`."""
    return len(flat.name) > 1 and nested.name < flat.name <= nested.context


class _Overlap:
    """The share of their words or members that two fields have in common, each from 0 to 1."""

    def __init__(self, old: Field, new: Field) -> None:
        self._old, self._new = old, new
        self._siblings = old.path[:-1] == new.path[:-1]
        self._described = min(len(old.description), len(new.description)) > 1
        nested = _is_nested_as(old, new) or _is_nested_as(new, old)
        self._name = 0.9 if nested else _shared(old.name, new.name)
        self._description = _shared(old.description, new.description) if self._described else 0
        self._described_apart = self._described and self._description < 0.15
        self._members = _shared(old.members, new.members)

    def suggests_one_container(self) -> bool:
        worded_alike = self._name >= 0.3 or self._description >= 0.6
        if worded_alike:
            return self._members >= 0.4 or (self._siblings and self._members > 0)
        return self._members >= 0.4 and len(self._old.members & self._new.members) > 1

    def suggests_one_value(self) -> bool:
        if self._description >= 0.7 or (self._description >= 0.4 and self._name >= 0.3):
            return True
        if self._described_apart:
            return False
        return self._name >= 0.9 or (self._siblings and self._name >= 0.5)

    def suggests_a_changed_value(self) -> bool:
        """Both the path and the value are guesses, so it takes more than for a rename."""
        worded_alike = self._name >= 0.9 or (self._description >= 0.4 and self._name >= 0.5)
        change = value_change(self._old, self._new) if worded_alike else None
        if change is None:
            return False
        if change.rule.name in ("duration", "quantity", "scale"):
            return True
        return self._description >= 0.4 or (self._siblings and not self._described_apart)

    def score(self) -> float:
        context = _shared(self._old.context, self._new.context)
        return self._name + self._description + self._members + context / 2 + self._siblings / 4
