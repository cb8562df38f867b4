"""Which item of an edited keyless list each earlier item became, as a person would read the diff."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_COMMON = 32
"""What more items than this share picks none of them out, and comparing them all would be quadratic."""
_MOST_ROUNDS = 8


class Leaf(NamedTuple):
    """Digests of a scalar's path within its item, and of its value."""

    name: str
    value: str


class Item(NamedTuple):
    content: str
    leaves: frozenset[Leaf]


class _Score(NamedTuple):
    """How alike two items are. Each field outranks those after it."""

    is_equal: bool
    shared_keys: int
    shared_leaves: int
    is_same_line: bool
    shared_neighbours: int


_Scores = dict[tuple[int, int], _Score]
_Gaps = dict[int, tuple[int, int]]
"""For each unpaired item: the nearest paired ones before and after it, by their earlier positions."""


@dataclass
class Matching:
    old: list[Item]
    new: list[Item]
    carried: Mapping[int, object]
    """What each earlier item carries, if anything. Only compared."""
    keys: set[str]
    """The names of the leaves that say most about which item it is."""
    automatic: set[Leaf]
    """Leaves that a default or a `fill` gives."""
    by_position: bool
    pairs: dict[int, int] = field(default_factory=dict)
    """Each earlier position, with the present one."""
    is_ambiguous: bool = False
    """Some items are left unpaired, since two readings are equally good and keep different values."""

    def run(self) -> None:
        self._pair_equal_items(lambda at: None, lambda at: None, lambda old, new: len(old) == len(new))
        # Each pair is a neighbour that may settle others, so ties are left for last.
        for _ in range(_MOST_ROUNDS):
            paired, (old_gaps, new_gaps) = len(self.pairs), self._gaps()
            self._pair_clear_favourites(self._scores(old_gaps, new_gaps))
            if len(self.pairs) == paired:
                self._pair_equal_items(old_gaps.get, new_gaps.get, self._keeps_the_same_in_any_order)
            if len(self.pairs) == paired:
                break
        self._pair_ties(self._scores(*self._gaps()))
        old, new = self._unpaired()
        if len(old) > _COMMON:
            # These were too many to compare in pairs.
            leaves = {leaf for at in old if at in self.carried for leaf in self.old[at].leaves}
            leaves -= self.automatic
            contents = {self.old[at].content for at in old if at in self.carried}
            self.is_ambiguous |= any(
                self.new[to].leaves & leaves or self.new[to].content in contents for to in new
            )

    def _unpaired(self) -> tuple[list[int], list[int]]:
        taken = set(self.pairs.values())
        old = [at for at in range(len(self.old)) if at not in self.pairs]
        return old, [to for to in range(len(self.new)) if to not in taken]

    def _gaps(self) -> tuple[_Gaps, _Gaps]:
        origins = {to: at for at, to in self.pairs.items()}
        return _gaps_between({at: at for at in self.pairs}, len(self.old)), _gaps_between(
            origins, len(self.new)
        )

    def _pair_equal_items(
        self,
        old_place: Callable[[int], Hashable],
        new_place: Callable[[int], Hashable],
        is_sure: Callable[[list[int], list[int]], bool],
    ) -> None:
        """Those in the same place, in their order."""
        old, new = self._unpaired()
        present = _grouped(new, lambda to: [(self.new[to].content, new_place(to))])
        for group, earlier in _grouped(old, lambda at: [(self.old[at].content, old_place(at))]).items():
            if is_sure(earlier, present[group]):
                self.pairs.update(zip(earlier, present[group], strict=False))

    def _keeps_the_same_in_any_order(self, old: list[int], new: list[int]) -> bool:
        return self.by_position or len(old) <= len(new) or len(set(map(self.carried.get, old))) == 1

    def _scores(self, old_gaps: _Gaps, new_gaps: _Gaps) -> _Scores:
        """Of each two unpaired items that may be one."""

        def traits(item: Item, gap: tuple[int, int]) -> list[Hashable]:
            return [item.content, *item.leaves, ("after", gap[0]), ("before", gap[1])]

        having = _grouped(old_gaps, lambda at: traits(self.old[at], old_gaps[at]))
        old_lines = _grouped(old_gaps, lambda at: [old_gaps[at]])
        same_line: dict[int, int] = {}
        for gap, lines in _grouped(new_gaps, lambda to: [new_gaps[to]]).items():
            if len(lines) == len(old_lines[gap]):
                same_line.update(zip(lines, old_lines[gap], strict=True))
        stayed = _grouped(self.pairs, lambda at: self.old[at].leaves)
        scores = {}
        for to, gap in new_gaps.items():
            groups = [having[trait] for trait in traits(self.new[to], gap) if len(having[trait]) <= _COMMON]
            for at in set().union(*groups, [same_line[to]] if to in same_line else []):
                shared = self.old[at].leaves & self.new[to].leaves
                score = _Score(
                    self.old[at].content == self.new[to].content,
                    sum(leaf.name in self.keys for leaf in shared),
                    len(shared),
                    same_line.get(to) == at,
                    (old_gaps[at][0] == gap[0]) + (old_gaps[at][1] == gap[1]),
                )
                if score.is_equal or self._may_be_an_edit(at, to, score, stayed):
                    scores[at, to] = score
        return scores

    def _may_be_an_edit(self, at: int, to: int, score: _Score, stayed: Mapping[Hashable, list[int]]) -> bool:
        before, after = self.old[at].leaves, self.new[to].leaves
        telling = (before & after) - self.automatic
        if not telling:
            # An item with a single field of its own has nothing to share once that is edited.
            is_in_place = self.by_position and at == to and score.is_same_line
            return is_in_place and len({leaf.name for leaf in before ^ after}) <= 1
        if score.shared_neighbours:
            return True
        # Elsewhere in the list, it must share more than it does with an item that stayed.
        others = min((stayed[leaf] for leaf in telling), key=len)
        return len(others) <= _COMMON and not any(telling <= self.old[other].leaves for other in others)

    def _pair_clear_favourites(self, scores: _Scores) -> None:
        """Two items that are more like each other than either is like any other."""
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        of_old, of_new = _grouped(ranked, lambda pair: pair[:1]), _grouped(ranked, lambda pair: pair[1:])
        for at, to in ranked:
            rivals = [pair for pair in (*of_old[at][:2], *of_new[to][:2]) if pair != (at, to)]
            if all(scores[rival] < scores[at, to] for rival in rivals):
                self.pairs[at] = to

    def _pair_ties(self, scores: _Scores) -> None:
        old, new = map(set, self._unpaired())
        ranked = sorted(scores, key=lambda pair: (scores[pair], -abs(pair[0] - pair[1]), -pair[0], -pair[1]))
        for _, level in groupby(reversed(ranked), scores.__getitem__):
            tied = [(at, to) for at, to in level if at in old and to in new]
            of_old, of_new = _grouped(tied, lambda pair: pair[:1]), _grouped(tied, lambda pair: pair[1:])
            for at, to in tied:
                if at not in old or to not in new:
                    continue
                values = {self.carried.get(rival) for rival, _ in of_new[to]}
                homes = {self.new[rival].content for _, rival in of_old[at]} if at in self.carried else ()
                if self.by_position or (len(values) == 1 and len(homes) <= 1):
                    self.pairs[at] = to
                else:
                    self.is_ambiguous = True
                old.remove(at)
                new.remove(to)


def _gaps_between(origins: Mapping[int, int], length: int) -> _Gaps:
    """`origins` has the earlier position of each paired item. -1 stands for either end of the list."""
    gaps = {}
    for is_paired, run in groupby(range(length), origins.__contains__):
        if not is_paired:
            positions = list(run)
            gap = origins.get(positions[0] - 1, -1), origins.get(positions[-1] + 1, -1)
            gaps.update(dict.fromkeys(positions, gap))
    return gaps


def _grouped(
    members: Iterable[T], groups_of: Callable[[T], Iterable[Hashable]]
) -> defaultdict[Hashable, list[T]]:
    groups = defaultdict(list)
    for member in members:
        for group in groups_of(member):
            groups[group].append(member)
    return groups
