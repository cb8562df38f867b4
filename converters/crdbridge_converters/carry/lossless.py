"""The commonest conversion: nothing is carried in, and nothing is lost.

This is a short cut. It gives what Conversion would, and gives up on whatever it is unsure of, errors too.
Giving up spoils the object, so only a caller that can read it again may try this.
"""

from itertools import pairwise

from crdbridge_converters.calling import pass_on_interrupt
from crdbridge_converters.carry.entry import INCOMPLETE, PREFIX
from crdbridge_converters.carry.step import CarrySetup, comes_back
from crdbridge_converters.direction import Direction
from crdbridge_converters.metadata import check_strings
from crdbridge_converters.rules.base import REVERSIBLE
from crdbridge_converters.values import Object, checked_clone, encode, encode_sorted

_SKIPPED_AFTER_A_LOSS = 8
"""Objects of a kind are alike, and each try that fails is wasted."""


class LosslessRoute:
    def __init__(self, route: list[Direction], setup: CarrySetup) -> None:
        self._pairs, self._last = list(pairwise(route)), route[-1]
        self._simple = setup.simple
        self._leaving = setup.simple[route[0]]
        self._is_possible = not any(direction.inherits for direction in route)
        self._to_skip = 0

    def is_likely(self, obj: Object) -> bool:
        metadata = obj["metadata"]
        annotations, labels = metadata.get("annotations") or {}, metadata.get("labels") or {}
        if not self._is_possible or type(annotations) is not dict or type(labels) is not dict:
            return False
        if PREFIX in "".join(annotations) or INCOMPLETE in "".join(labels):
            return False
        if self._leaving.values_in(obj) != []:
            return False
        if self._to_skip:
            self._to_skip -= 1
            return False
        return True

    def convert(self, obj: Object) -> Object | None:
        """None if it gives up. The result may hold a function's constants, so change only its metadata."""
        try:
            converted = self._convert(obj)
        except BaseException as error:
            pass_on_interrupt(error)
            converted = None
        if converted is None:
            self._to_skip = _SKIPPED_AFTER_A_LOSS
        return converted

    def _convert(self, obj: Object) -> Object | None:
        for direction, following in self._pairs:
            if (converted := _by_rules(direction, obj)) is None:
                return None
            obj = converted
            # A proof leaves out the simple fields, and `is_likely` saw only those of the first step.
            if self._simple[following].values_in(obj) != []:
                return None
        if self._last.absence_checks is None:
            return _by_rules(self._last, obj)
        return _by_functions(self._last, obj)


def _by_rules(direction: Direction, obj: Object) -> Object | None:
    if direction.is_provable:
        converted, proven = direction.attempt(obj)
        return converted if proven else None
    incoming = encode_sorted(obj)
    converted = direction.run(obj)
    return converted if comes_back(direction, converted, [], incoming) else None


def _by_functions(direction: Direction, obj: Object) -> Object | None:
    """No rule changes anything, so one copy serves to check the result and to convert it back."""
    if direction.way.up and not _rules_find_nothing(direction, obj):
        return None
    incoming, kind, metadata = encode_sorted(obj), obj["kind"], obj["metadata"]
    check_strings(metadata, direction.origin)
    written_metadata = encode(metadata)
    result = direction.call_function(obj)
    copy = checked_clone(result)
    if copy["kind"] != kind or encode(copy["metadata"]) != written_metadata:
        return None
    if not direction.way.up and not _rules_find_nothing(direction, copy):
        return None
    if direction.target_schema.undeclared(copy):
        return None
    converted = {**result, "apiVersion": direction.api_version, "metadata": dict(result["metadata"])}
    copy["apiVersion"] = direction.api_version
    returned = direction.back.call_function(copy) | {"apiVersion": direction.back.api_version}
    return converted if encode_sorted(returned) == incoming else None


def _rules_find_nothing(direction: Direction, obj: Object) -> bool:
    """`obj` is on the rules' side of the functions."""
    return all(check(obj) is REVERSIBLE for check in direction.absence_checks or ())
