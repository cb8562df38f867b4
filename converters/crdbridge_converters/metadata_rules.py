"""Labels and annotations that a step's rules cannot convert.

No schema can keep one out, so it must not fail a conversion. The step runs as if it were absent, and it stays
where it is. If the step writes another value there, carry keeps it.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import takewhile

from crdbridge_converters.errors import ConversionError
from crdbridge_converters.metadata import PARTS
from crdbridge_converters.rules.base import Rule, Way
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.rules.fields import Fields, put, take
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path
from crdbridge_converters.schema.pruning import as_stored
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, clone, dig

Convert = Callable[[Object], tuple[Object, bool]]
"""Gives the result, and whether it is sure to convert back. It uses up its argument."""
_MOST_TRIED = 64
"""Each try converts the whole object. Where one fails among more than these, the rest stay too."""
_METADATA = [("metadata", part) for part in PARTS]


class MetadataRules:
    def __init__(self, rules: Iterable[Rule], way: Way, target: Schema) -> None:
        read: list[Fields] = []
        written: list[Fields] = []
        derived: list[Fields] = []
        for rule in rules:
            inputs, outputs = ([_fields(path) for path, _ in rule.inputs(each)] for each in (way, way.back))
            read += inputs + [fields for each in rule.expressions(way) for fields in _read_by(each)]
            written += outputs
            if any(
                _overlaps(each, _METADATA + derived) for each in inputs + _read_by(rule.own_expression(way))
            ):
                derived += outputs
        # A value that is read comes first, so it takes the place of one that is in its way.
        self._named = [fields for fields in dict.fromkeys(read + written) if _overlaps(fields, _METADATA)]
        self._derived = {fields: target.at(fields) for fields in derived if fields[:1] != ("metadata",)}
        """The target's fields whose values come from a label or an annotation."""

    def __bool__(self) -> bool:
        return bool(self._named)

    def entries_in(self, obj: Object) -> list[Fields]:
        """The object's labels and annotations that the rules read or write."""
        present = [
            (*part, key) for part in _METADATA if type(dig(obj, *part)) is dict for key in dig(obj, *part)
        ]
        present.sort()
        found = (entry for named in self._named for entry in present if _overlaps(entry, [named]))
        return list(dict.fromkeys(found))

    def convert(self, obj: Object, there: Convert, back: Convert) -> tuple[Object, bool]:
        """As `there`. It fails only if it would with none of those entries."""
        if not self.entries_in(obj):
            return there(obj)
        with suppress(ConversionError):
            result, proven = there(clone(obj))
            if not self._faults(result, None if proven else back):
                return result, proven
        staying = self.staying(obj, there, back)
        result, _ = there(without(obj, staying))
        for entry in staying:
            put(result, entry, dig(obj, *entry), keep=True)
        return result, False

    def staying(self, obj: Object, there: Convert, back: Convert) -> list[Fields]:
        """The entries that would add a fault to those that the object has without them."""
        staying = self.entries_in(obj)
        faults_anyway = self._faults(there(without(obj, staying))[0], back)
        for entry in staying[:_MOST_TRIED]:
            fewer = [other for other in staying if other != entry]
            with suppress(ConversionError):
                if self._faults(there(without(obj, fewer))[0], back) <= faults_anyway:
                    staying = fewer
        return staying

    def _faults(self, result: Object, back: Convert | None) -> set[object]:
        faults: set[object] = set()
        for fields, schema in self._derived.items():
            if schema and (value := dig(result, *fields)) is not None:
                faults |= {(fields, each) for each in violations(schema, as_stored(schema, value))}
        try:
            if back:
                back(clone(result))
        except ConversionError:
            faults.add("it does not convert back")
        return faults


def without(obj: Object, entries: list[Fields]) -> Object:
    """A copy."""
    copy: Object = clone(obj)
    for entry in entries:
        take(copy["metadata"], entry[1:])
    return copy


def _fields(path: Path) -> Fields:
    """As far as it names one value."""
    return tuple(map(str, takewhile(lambda segment: isinstance(segment, str), path)))


def _read_by(expression: Expression | None) -> list[Fields]:
    return list(expression.reads.get("object", ())) if expression else []


def _overlaps(fields: Fields, others: Iterable[Fields]) -> bool:
    return any(fields[: len(other)] == other[: len(fields)] for other in others)
