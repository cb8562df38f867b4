"""What a manager owns at one version, said at another."""

from collections.abc import Set
from contextlib import suppress
from typing import NamedTuple

from crdbridge.lifecycle.rewriting.fieldsets import Field, Node, extract, nodes, parents
from crdbridge_converters.carry.entry import PREFIX
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.values import Object, clone, same

_IDENTITY = {("f:apiVersion",), ("f:kind",), ("f:metadata", "f:name"), ("f:metadata", "f:namespace")}
_CONVERTED_METADATA = (("f:labels",), ("f:annotations",))


class Translated(NamedTuple):
    owned: Set[Field]
    dropped: Set[Field] = frozenset()
    partly: Set[Field] = frozenset()
    """Those of the owned whose value takes other fields too."""

    @property
    def is_exact(self) -> bool:
        return not self.dropped and not any(field[-1].startswith(f"f:{PREFIX}") for field in self.owned)


def _is_fixed(field: Field) -> bool:
    """No conversion changes it."""
    return field in _IDENTITY or (field[0] == "f:metadata" and field[1:2] not in _CONVERTED_METADATA)


class Translator:
    """To the version of one object. `claimed` is what its managers are known to own there already."""

    def __init__(
        self, obj: Object, version: str, schema: Schema, pipeline: Pipeline | None, claimed: Set[Field]
    ) -> None:
        metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
        self._obj, self._version, self._schema = obj | {"metadata": metadata}, version, schema
        self._pipeline, self._claimed = pipeline, claimed
        self._present = nodes(self._obj, schema)
        # An object's managers mostly share one version.
        self._sources: dict[str, tuple[Object, dict[Field, Node]]] = {}
        self._outcomes: dict[tuple[str, frozenset[Field]], dict[Field, Node]] = {}

    def translate(self, sets: list[tuple[str, Set[Field]]]) -> list[Translated]:
        """Each is a version, with the fields owned there."""
        found = [self._converted(*each) or self._unchanged(each[1]) for each in sets]
        claimed = self._claimed | {field for each in found for field in each.owned - each.partly}
        leaves = {field for field, node in self._present.items() if node.is_leaf and not _is_fixed(field)}
        return [
            each._replace(owned=each.owned | self._resting_on(*source, leaves - claimed))
            for each, source in zip(found, sets, strict=True)
        ]

    def _unchanged(self, fields: Set[Field]) -> Translated:
        owned, dropped, inner = set(), set(), parents(fields)
        for field in fields:
            if _is_fixed(field) or field in self._present:
                owned.add(field)
            elif whole := next(filter(self._is_atomic, parents([field])), None):
                owned.add(whole)
            elif field not in inner:
                dropped.add(field)
        return Translated(owned, dropped)

    def _is_atomic(self, field: Field) -> bool:
        node = self._present.get(field)
        return bool(node and node.is_leaf and node.value and isinstance(node.value, dict | list))

    def _converted(self, version: str, fields: Set[Field]) -> Translated | None:
        """Convert the manager's part of the object, and see which fields come out."""
        with suppress(ConversionError):
            source, there = self._at(version)
            part = self._outcome(source, version, fields)
            # It takes others' list items to reach a field that is in them.
            borrowed = {field for field in parents(fields) - fields if field in there}
            frame = self._outcome(source, version, {field for field in borrowed if not there[field].implied})
            given = nodes(self._part(source, version, fields), self._schema_of(version))
            others = (frame.keys() | {field for field, node in given.items() if node.is_leaf}) - fields
            owned = {
                field
                for field, node in part.items()
                if field in self._present and not _is_fixed(field) and (not node.implied or field in fields)
            }
            partly = {field for field in owned if not same(part[field].value, self._present[field].value)}
            return Translated((owned - others) | set(filter(_is_fixed, fields)), partly=partly)
        return None

    def _resting_on(self, version: str, fields: Set[Field], unclaimed: Set[Field]) -> Set[Field]:
        """A value that is made from several managers' fields comes out of no one's part alone."""
        with suppress(ConversionError):
            if unclaimed:
                source, there = self._at(version)
                rest = {field for field, node in there.items() if not (node.is_leaf and field in fields)}
                whole, without = (
                    self._outcome(source, version, set(there)),
                    self._outcome(source, version, rest),
                )
                return {
                    field
                    for field in unclaimed & whole.keys()
                    if field not in without or not same(without[field].value, whole[field].value)
                }
        return set()

    def _at(self, version: str) -> tuple[Object, dict[Field, Node]]:
        if version not in self._sources:
            source = self._convert(self._obj, version)
            self._sources[version] = source, nodes(source, self._schema_of(version))
        return self._sources[version]

    def _part(self, source: Object, version: str, fields: Set[Field]) -> Object:
        wanted = fields | _IDENTITY
        part: Object = extract(source, self._schema_of(version), wanted | parents(wanted))
        return part

    def _outcome(self, source: Object, version: str, fields: Set[Field]) -> dict[Field, Node]:
        key = (version, frozenset(fields))
        if key not in self._outcomes:
            converted = self._convert(self._part(source, version, fields), self._version)
            self._outcomes[key] = nodes(converted, self._schema)
        return self._outcomes[key]

    def _schema_of(self, version: str) -> Schema:
        assert self._pipeline
        return self._pipeline.schemas[version]

    def _convert(self, obj: Object, version: str) -> Object:
        if self._pipeline is None:
            raise ConversionError("there are no converters")
        return self._pipeline.convert(clone(obj), version)
