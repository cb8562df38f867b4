"""Naming a list's items, so that they are found again after a reorder, an insert or a delete."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import chain, combinations, islice
from typing import Any

from crdbridge_converters.carry.entry import Selector
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import Every, Path, covered, generic, select, walk, without_picks
from crdbridge_converters.values import Object, Place, canonical, clone, decode, dig, encode

_COMMON = 32
_MOST_FORMS = 64


class AmbiguousItems(ConversionError):
    """Two readings of an edited keyless list are equally good, and differ in what they keep."""


def identities(items: list[Any], keys: Sequence[str]) -> list[bytes] | None:
    """Each item's key, if the keys tell all of them apart."""
    if not keys or any(type(item) is not dict for item in items):
        return None
    found = [canonical([item.get(key) for key in keys]) for item in items]
    return found if len(set(found)) == len(found) else None


def selectors(items: list[Any], keys: Sequence[str]) -> list[Selector]:
    if identities(items, keys):
        return [{key: item.get(key) for key in keys} for item in items]
    return by_content([content_of(item) for item in items])


def by_content(contents: list[str]) -> list[Selector]:
    numbered = _numbered(contents)
    twins = Counter(content for content, _ in numbered)
    return [[content, nth, twins[content]] for content, nth in numbered]


def insertions(items: list[Any]) -> list[list[str | int]]:
    return _numbered(map(content_of, items))


def content_of(item: Any) -> str:
    return sha256(canonical(item, nulls=False)).hexdigest()[:16]


def _numbered(contents: Iterable[str]) -> list[list[str | int]]:
    seen: Counter[str] = Counter()
    numbered: list[list[str | int]] = []
    for content in contents:
        numbered.append([content, seen[content]])
        seen[content] += 1
    return numbered


def pair(original: list[Any], returned: list[Any], keys: Sequence[str]) -> dict[int, int]:
    """Which returned item each original one became. A function may have sorted, dropped or added some."""
    before, after = identities(original, keys), identities(returned, keys)
    if before and after:
        index = {identity: at for at, identity in enumerate(after)}
        pairs = {at: index[identity] for at, identity in enumerate(before) if identity in index}
    else:
        pairs = _by_shared_leaves(original, returned)
    taken = set(pairs.values())
    unpaired_before = [at for at in range(len(original)) if at not in pairs]
    unpaired_now = [at for at in range(len(returned)) if at not in taken]
    if len(unpaired_before) == len(unpaired_now):
        # They were respelled past recognition, and kept their order.
        pairs.update(zip(unpaired_before, unpaired_now, strict=True))
    return pairs


def _by_shared_leaves(original: list[Any], returned: list[Any]) -> dict[int, int]:
    """The pairs that share the most leaves go first, and of those the ones that did not move."""
    wholes, leaves = defaultdict(list), [_leaves(item) for item in original]
    holders: defaultdict[tuple[Place, bytes], list[int]] = defaultdict(list)
    for at, item_leaves in enumerate(leaves):
        wholes[item_leaves].append(at)
        for leaf in item_leaves:
            holders[leaf].append(at)
    ranked = []
    for to, item in enumerate(returned):
        own = _leaves(item)
        # A leaf that many items share tells nothing, and would make this quadratic.
        candidates = {at for leaf in own if len(holders[leaf]) <= _COMMON for at in holders[leaf]}
        candidates.update(wholes[own][:_COMMON], range(to, min(to + 1, len(original))))
        ranked += [(-shared, abs(at - to), at, to) for at in candidates if (shared := len(own & leaves[at]))]
    pairs: dict[int, int] = {}
    taken = set()
    for *_, at, to in sorted(ranked):
        if at not in pairs and to not in taken:
            pairs[at] = to
            taken.add(to)
    return pairs


def _leaves(item: Any) -> frozenset[tuple[Place, bytes]]:
    return frozenset((place, encode(value)) for place, value in walk(item) if type(value) not in (dict, list))


@dataclass(frozen=True, eq=False)
class AutomaticField:
    path: Path
    """Within an item."""
    is_its_value: Callable[[Any], bool]
    is_fill: bool

    def holders_in(self, item: Any) -> list[Object]:
        """The objects in the item that have this field with its automatic value."""
        name = self.path[-1]
        return [
            holder
            for holder in select(item, self.path[:-1])
            if type(holder) is dict and name in holder and self.is_its_value(holder[name])
        ]


class AutomaticFields:
    """The fields that a default or a `fill` puts into a list's items, with nobody writing them.

    A later release may add such a field to every item, and what was carried in them must still find them.
    """

    def __init__(self, routes: Mapping[tuple[str, str], Sequence[Direction]]) -> None:
        self._routes = routes
        self._directions = {direction for route in routes.values() for direction in route}
        # Bounded, since paths through maps hold users' keys.
        self.in_items = lru_cache(1024)(self._in_items)

    def _in_items(self, version: str, list_path: Path) -> list[AutomaticField]:
        """Those of any version, since an object may have come through it."""
        item = (*list_path, Every.ITEM)
        found = []
        for path, is_its_value, is_fill in (*self._fills(version), *self._defaults(version, item)):
            for cut in range(1, len(path)):
                if covered(path[:cut], item) == len(item) and isinstance(path[-1], str):
                    found.append(AutomaticField(path[cut:], is_its_value, is_fill))
                    break
        return found

    def _fills(self, version: str) -> Iterator[tuple[Path, Callable[[Any], bool], bool]]:
        for direction in sorted(self._directions, key=lambda each: (each.source, each.target)):
            for path, rule in direction.declarations:
                for may_give in rule.filled_fields().values():
                    yield self._followed(without_picks(path), direction.source, version), may_give, True

    def _defaults(self, version: str, item: Path) -> Iterator[tuple[Path, Callable[[Any], bool], bool]]:
        choice = next(iter(self._directions)).schemas
        for schemas in choice.each:
            for other in sorted(target for source, target in self._routes if source == version):
                there = self._followed(item, version, other)
                if schema := schemas[other].at(there):
                    for path, node in schema.walk(there):
                        if "default" in node.raw:
                            yield self._followed(path, other, version), node.is_default, False

    def _followed(self, path: Path, source: str, target: str) -> Path:
        for direction in self._routes.get((source, target), ()):
            path = direction.follow(path)
        return path


class ItemContents:
    """The content that names items without a key, in one object, `source`, as `direction` converts it."""

    def __init__(self, direction: Direction, source: bytes, automatic: AutomaticFields) -> None:
        self._direction, self._source, self._automatic = direction, source, automatic

    def to_write(self, place: Place, items: list[Any]) -> list[Any]:
        """Without what `fill` adds, so that a release that lacks the rule finds the items too."""
        items = self.with_defaults(place, items)
        return _without(items, [field for field in self._fields(place) if field.is_fill])

    def without_automatic(self, place: Place, items: list[Any]) -> list[Any]:
        return _without(self.with_defaults(place, items), self._fields(place))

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
