"""Which objects to try at a version. They are small, so that one fault does not hide another."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product
from random import Random

from crdbridge.verify.building import Builder, Wish
from crdbridge.verify.fields import Field, fields_of, path_of
from crdbridge.verify.pools import Pools
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.paths import Path, walk
from crdbridge_converters.values import Object

_SWEPT = 1200
_PAIRED = 300
_SMALL = 100
_MIXED = 250
_PARTIAL = 300


@dataclass(frozen=True)
class Sample:
    obj: Object
    version: str
    whole: bool = True
    """Valid by its schema, or stored. The partial objects of server-side apply are not."""
    name: str | None = None
    """Of a real object."""


class Generator:
    def __init__(self, pipeline: Pipeline, version: str, pools: Pools, seed: int) -> None:
        self._version, self._schema = version, pipeline.schemas[version]
        self._random = Random(f"{seed} {version}")
        self.builder = Builder(pipeline.crd, version, pools, self._random)
        self._fields = fields_of(pipeline, version, pools)
        self._hot = sorted((each for each in self._fields if each.heat), key=lambda each: -each.heat)
        self._families: dict[Path, list[Field]] = {}
        for each in self._fields:
            self._families.setdefault(each.path[:-1], []).append(each)
        self._reached: set[Path] = set()

    def samples(self) -> Iterator[Sample]:
        yield from self._whole([[]] * 20)
        yield from self._whole(self._by_family())
        yield from self._whole(islice(self._sweep(), max(_SWEPT, 2 * len(self._hot))))
        yield from self._whole([_any(each)] for each in self._fields if each.path not in self._reached)
        yield from self._whole(islice(self._pairs(), _PAIRED))
        yield from self._whole(self._mixes(), varied=True)
        for obj in self._partial():
            if obj is not None:
                yield Sample(obj, self._version, whole=False)

    def unreached(self) -> list[Path]:
        """The outermost fields that no valid object held."""
        missed = dict.fromkeys(each.path for each in self._fields if each.path not in self._reached)
        return [path for path in missed if path[:-1] not in missed]

    def _whole(
        self, plans: "Iterator[list[Wish]] | list[list[Wish]]", varied: bool = False
    ) -> Iterator[Sample]:
        for wishes in plans:
            if (obj := self.builder.build(wishes, varied=varied)) is not None:
                self._reached.update(path_of(self._schema, place) for place, _ in walk(obj))
                yield Sample(obj, self._version)

    def _by_family(self) -> Iterator[list[Wish]]:
        """Every field beside its siblings: empty, false or 0, and then not."""
        for family in self._families.values():
            for index in (0, 1):
                yield [
                    (each.path, each.node, each.values[index : index + 1] or each.values) for each in family
                ]

    def _sweep(self) -> Iterator[list[Wish]]:
        """Each value of each field, alone. Doubted fields go first, and get further if time is short."""
        turns = [
            (index / (0.1 + each.heat**2), number, index)
            for number, each in enumerate(self._fields)
            for index in range(len(each.values))
            if each.heat or len(self._fields) < _SMALL
        ]
        for _, number, index in sorted(turns):
            each = self._fields[number]
            yield [(each.path, each.node, [each.values[index]])]

    def _pairs(self) -> Iterator[list[Wish]]:
        """Two fields at once, each zero and not, since a converter's branches often depend on two."""
        fields = self._fields if len(self._fields) < _SMALL else self._hot[:_SMALL]
        pairs = list(combinations([each for each in fields if not each.node.children], 2))
        self._random.shuffle(pairs)
        for pair in sorted(pairs, key=lambda pair: pair[0].path[:-1] != pair[1].path[:-1]):
            for values in product(*(each.values[:2] for each in pair)):
                yield [(each.path, each.node, [value]) for each, value in zip(pair, values, strict=True)]

    def _mixes(self) -> Iterator[list[Wish]]:
        """Fields that meet: doubted ones with each other, with their siblings and with any."""
        pick = self._random.choice
        for _ in range(_MIXED if self._fields else 0):
            chosen = [pick(self._hot or self._fields) for _ in range(pick((1, 2, 4, 8)))]
            family = self._families[chosen[0].path[:-1]]
            chosen += [*self._random.sample(family, min(len(family), pick((2, 6)))), pick(self._fields)]
            yield [_any(each) for each in chosen]

    def _partial(self) -> Iterator[Object | None]:
        if (bare := self.builder.build([], partial=True)) is None:
            return
        head = {key: bare[key] for key in ("apiVersion", "kind")}
        for start in (head, bare):
            yield start
            for each in self._families.get((), ()):
                yield start | {str(each.path[0]): None}
                if each.node.type == "object":
                    yield start | {str(each.path[0]): {}}
        for each in (self._hot + self._fields)[:_PARTIAL]:
            obj = self.builder.build([(each.path, each.node, each.values or [{}])], partial=True)
            yield obj
            if obj and each.heat and each.path[0] != "metadata":
                yield {key: value for key, value in obj.items() if key != "metadata"}


def _any(field: Field) -> Wish:
    return field.path, field.node, field.values
