"""The commonest conversion: nothing is carried in, nothing is lost, and the metadata stays as it is.

This is a short cut. It gives what Conversion would, and gives up on whatever it is unsure of, errors too.
Giving up spoils the object, so only a caller that can read it again may try this.
"""

from crdbridge_converters.calling import pass_on_interrupt
from crdbridge_converters.carry.entry import INCOMPLETE, PREFIX
from crdbridge_converters.decoding import Metadata
from crdbridge_converters.direction import Direction
from crdbridge_converters.rules.base import UNSURE
from crdbridge_converters.rules.fields import Fields
from crdbridge_converters.rules.only import absence_check
from crdbridge_converters.shallow import clone_encoded
from crdbridge_converters.values import Object, decode, encode, encode_sorted

_SKIPPED_AFTER_A_LOSS = 8
"""Objects of a kind are alike, and each try that fails is wasted."""


class LosslessRoute:
    """For objects that `decode_object` gave."""

    def __init__(self, route: list[Direction]) -> None:
        last = route[-1]
        self._by_functions = None if last.fields_beside_functions is None else _ByFunctions(last)
        by_rules = route[:-1] if self._by_functions else route
        self._is_possible = all(each.is_provable and not each.may_write_metadata for each in by_rules)
        self._is_possible &= not any(each.inherits for each in route)
        self._by_rules = [_ByRules(each) for each in by_rules]
        self._has_nothing_simple = absence_check(_simple_fields(route[0]))
        self._to_skip = 0

    def is_likely(self, obj: Object) -> bool:
        metadata = obj.get("metadata")
        if not self._is_possible or type(metadata) is not Metadata:
            return False
        if PREFIX in "".join(metadata.annotations or ()) or INCOMPLETE in "".join(metadata.labels or ()):
            return False
        if not self._has_nothing_simple(obj):
            return False
        if self._to_skip:
            self._to_skip -= 1
            return False
        return True

    def convert(self, obj: Object) -> bytes | None:
        """For an object that is likely. None if it gives up."""
        try:
            converted = self._convert(obj)
        except BaseException as error:
            pass_on_interrupt(error)
            converted = None
        if converted is None:
            self._to_skip = _SKIPPED_AFTER_A_LOSS
        return converted

    def _convert(self, obj: Object) -> bytes | None:
        for index, step in enumerate(self._by_rules):
            if index and not step.has_nothing_simple(obj):
                return None
            if not step.convert(obj):
                return None
        return self._by_functions.convert(obj) if self._by_functions else encode(obj)


def _simple_fields(direction: Direction) -> list[Fields]:
    """No rule touches these but the `only` that names them, so one look can stand for all of those rules."""
    return [*direction.simple_fields, *direction.back.simple_fields]


class _ByRules:
    """A step whose rules each see that they can be undone."""

    def __init__(self, direction: Direction) -> None:
        simple = _simple_fields(direction)
        self.has_nothing_simple = absence_check(simple)
        self._actions = [
            action for rule, action in direction.bound if not set(rule.exclusive_fields()) & set(simple)
        ]
        self._direction = direction

    def convert(self, obj: Object) -> bool:
        """In place. False if something may be lost."""
        for action in self._actions:
            if action(obj) is UNSURE:
                return False
        obj["apiVersion"] = self._direction.api_version
        return self._direction.target_schema.declares(obj)


class _ByFunctions:
    """A step in which no rule changes anything. One encoding is checked, converted back and sent."""

    def __init__(self, direction: Direction) -> None:
        self._rules_find_nothing = absence_check(direction.fields_beside_functions or ())
        self._direction = direction

    def convert(self, obj: Object) -> bytes | None:
        direction = self._direction
        metadata: Metadata = obj.pop("metadata")
        incoming, kind = encode_sorted(obj), obj["kind"]
        obj["metadata"] = metadata.for_converters()
        # The rules run before the function that goes up, and after the one that goes down.
        if direction.way.up and not self._rules_find_nothing(obj):
            return None

        result = direction.call_function(obj, lambda: _whole(incoming, metadata))
        result_metadata = result.pop("metadata")
        data = encode(result)
        # The result may hold the function's constants, which the way back must not change.
        copy = clone_encoded(result, data)
        copy["metadata"] = metadata.for_converters()
        # 1.0 passes for 1 here, which is harmless: the metadata that is sent is the original.
        if copy["kind"] != kind or result_metadata != copy["metadata"]:
            return None
        if not direction.target_schema.declares(copy):
            return None
        if not direction.way.up and not self._rules_find_nothing(copy):
            return None

        returned = direction.back.call_function(copy, lambda: _whole(data, metadata))
        if returned.pop("metadata") != result_metadata or encode_sorted(returned) != incoming:
            return None
        return b'%b,"metadata":%b}' % (data[:-1], encode(metadata))


def _whole(data: bytes, metadata: Metadata) -> Object:
    """The object that a function was given."""
    return {**decode(data), "metadata": metadata.for_converters()}
