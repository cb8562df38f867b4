"""Short cuts for the commonest conversions.

Each gives what `conversion` would without it, and gives up on whatever it is unsure of, errors too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from crdbridge_converters.calling import pass_on_interrupt
from crdbridge_converters.carry.entry import FORMAT, INCOMPLETE, PREFIX, Entry
from crdbridge_converters.decoding import Metadata, clone_encoded
from crdbridge_converters.direction import Direction
from crdbridge_converters.rules.base import UNSURE
from crdbridge_converters.rules.fields import SCALARS, Fields, holder
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path, selector
from crdbridge_converters.schema.validation import scalar_check
from crdbridge_converters.values import Object, decode, encode, encode_sorted

_SKIPPED_AFTER_A_LOSS = 8
"""Objects of a kind are alike, and each try that fails is wasted."""


class LosslessRoute:
    """The commonest conversion: nothing is carried in, nothing is lost, and the metadata stays as it is.

    Giving up spoils the object, so it takes only those that `decode_object` gave and can give again.
    """

    def __init__(self, route: list[Direction]) -> None:
        last = route[-1]
        self._by_functions = None if last.fields_beside_functions is None else _ByFunctions(last)
        by_rules = route[:-1] if self._by_functions else route
        self._is_possible = all(each.is_provable and not each.may_write_metadata for each in by_rules)
        self._is_possible &= not any(each.inherits for each in route)
        self._by_rules = [_ByRules(each) for each in by_rules]
        self._has_nothing_simple = _absence_check(_simple_fields(route[0]))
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


def _absence_check(paths: Iterable[Path]) -> Callable[[Object], bool]:
    """Tells whether an object has none of these fields, with one look at each parent."""
    by_parent = defaultdict(set)
    for path in paths:
        by_parent[path[:-1]].add(path[-1])
    groups = [(selector(parent), names) for parent, names in by_parent.items()]

    def has_none(obj: Object) -> bool:
        for parents_in, names in groups:
            for parent in parents_in(obj):
                if type(parent) is dict and not parent.keys().isdisjoint(names):
                    return False
        return True

    return has_none


def _simple_fields(direction: Direction) -> list[Fields]:
    """No rule touches these but the `only` that names them, so one look can stand for all of those rules."""
    return [*direction.simple_fields, *direction.back.simple_fields]


class _ByRules:
    """A step whose rules each see that they can be undone."""

    def __init__(self, direction: Direction) -> None:
        simple = _simple_fields(direction)
        self.has_nothing_simple = _absence_check(simple)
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
        self._rules_find_nothing = _absence_check(direction.fields_beside_functions or ())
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


class SimpleField:
    def __init__(self, version: str, fields: Fields, schema: Schema) -> None:
        self.version, self.fields, self.name, self.schema = version, fields, fields[-1], schema
        self.key = self.entry(None).key
        self.accepts = scalar_check(schema)

    def entry(self, value: Any) -> Entry:
        return Entry(FORMAT, self.version, self.fields, len(self.fields) - 1, value, "set", True)


Values = list[tuple[SimpleField, Any]]


class SimpleCarry:
    """The commonest thing to carry: a scalar outside any list, that an `only` rule gives the source."""

    def __init__(self, direction: Direction) -> None:
        self._by_path = {
            fields: SimpleField(direction.source, fields, schema)
            for fields, schema in direction.simple_fields.items()
        }
        self._names = {fields[-1] for fields in direction.simple_fields}

    def values_in(self, obj: Object) -> Values | None:
        """None if one needs more care."""
        found: Values = []
        for fields, field in self._by_path.items():
            if (parent := holder(obj, fields)) and field.name in parent:
                value = parent[field.name]
                found.append((field, value))
                # An object that holds nothing else may not come back.
                if type(value) not in SCALARS or parent.keys() <= self._names or not field.accepts(value):
                    return None
        return found

    def values_of(self, entries: list[Entry], incoming: Object) -> Values | None:
        """None unless every entry is for a simple field whose parent the incoming object has."""
        found: Values = []
        for entry in entries:
            field = self._by_path.get(entry.path) if entry.is_plain else None  # type: ignore[arg-type]
            if (
                not field
                or type(entry.value) not in SCALARS
                or entry.op != "set"
                or entry.parent >= len(entry.path)
            ):
                return None
            if not holder(incoming, field.fields) or not field.accepts(entry.value):
                return None
            found.append((field, entry.value))
        return found


def has_room(obj: Object, values: Values) -> bool:
    for field, _ in values:
        parent = holder(obj, field.fields)
        if parent is None or field.name in parent:
            return False
    return True


def put_in(obj: Object, values: Values) -> None:
    for field, value in values:
        (holder(obj, field.fields))[field.name] = value  # type: ignore[index]


def take_out(obj: Object, values: Values) -> None:
    for field, _ in values:
        del (holder(obj, field.fields))[field.name]  # type: ignore[union-attr]
