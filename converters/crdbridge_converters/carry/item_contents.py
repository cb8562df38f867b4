"""The content by which the items of a list without a key are named."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, combinations, islice
from typing import Any

from crdbridge_converters.carry.automatic_fields import AutomaticField, AutomaticFields
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import Path, generic
from crdbridge_converters.values import Object, Place, clone, decode, dig

_MOST_FORMS = 64


class ItemContents:
    """For the lists of one object, `source`, once `direction` has converted it."""

    def __init__(self, direction: Direction, source: bytes, automatic: AutomaticFields) -> None:
        self._direction, self._source, self._automatic = direction, source, automatic

    def to_write(self, place: Place, items: list[Any]) -> list[Any]:
        """Without what `fill` adds, so that a release that lacks the rule finds the items too."""
        items = self.with_defaults(place, items)
        return _without(items, [field for field in self._fields(place) if field.is_fill])

    def as_once_written(self, place: Place, items: list[Any]) -> Iterator[list[Any]]:
        """Each form that they may have had under a release with fewer defaults or rules, likeliest first."""
        items = self.with_defaults(place, items)
        yield items
        present = [field for field in self._fields(place) if any(map(field.holders_in, items))]
        by_path: defaultdict[Path, list[AutomaticField]] = defaultdict(list)
        for field in present:
            by_path[field.path].append(field)
        fills = [field for field in present if field.is_fill]
        if fills:
            yield _without(items, fills)
        if len(by_path) > 1:
            yield _without(items, present)
        subsets = chain.from_iterable(combinations(by_path, size) for size in range(1, len(by_path) + 1))
        for paths in islice(subsets, _MOST_FORMS):
            yield _without(items, [field for path in paths for field in by_path[path]])

    def with_defaults(self, place: Place, items: list[Any]) -> list[Any]:
        """As they are once the apiserver has applied the source's defaults, and so the same once stored."""
        defaulted = self._converted_with_defaults and dig(self._converted_with_defaults, *place)
        return defaulted if type(defaulted) is list and len(defaulted) == len(items) else items

    def _fields(self, place: Place) -> list[AutomaticField]:
        return self._automatic.in_items(self._direction.target, generic(place))

    @cached_property
    def _converted_with_defaults(self) -> Object | None:
        schema = self._direction.source_schema
        if schema.has_defaults and schema.apply_defaults(source := decode(self._source)):
            with suppress(ConversionError):
                return self._direction.run(source)
        return None


def _without(items: list[Any], fields: Iterable[AutomaticField]) -> list[Any]:
    # Parents first, since a parent's default is compared whole.
    ordered = sorted(fields, key=lambda field: len(field.path))
    if not ordered:
        return items
    stripped: list[Any] = clone(items)
    for field in ordered:
        for item in stripped:
            for holder in field.holders_in(item):
                del holder[str(field.path[-1])]
    return stripped
