"""From links to rules in an order that works: lists, maps and objects first, and then what is in them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from crdbridge.learn import candidates
from crdbridge.learn.links import Link, Links
from crdbridge.learn.probing import Example, values_at
from crdbridge.loader.rules_models import rule_forms
from crdbridge.scaffold.suggestions import RuleCall, two_ended
from crdbridge.verify.differing_fields import leaves, without_carry
from crdbridge_converters.errors import ConversionError, Origin, RegistryError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry
from crdbridge_converters.rules.base import Rule, scope_of
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Every, Path, common_start, select, without_picks
from crdbridge_converters.schema.pruning import prune
from crdbridge_converters.values import INT32, Object, clone, same

_PICKS_TRIED = 3


def rule_of(call: RuleCall) -> Rule:
    return rule_forms()[call.name].call(call.positional | call.options)


class Trial:
    """Some rules, as the only step of a CRD. Making one raises RegistryError if they do not fit."""

    def __init__(self, links: Links, rules: list[RuleCall]) -> None:
        registry = Registry(links.crd, carry=False)
        numbered = (replace(rule_of(each), origin=Origin("", number)) for number, each in enumerate(rules))
        registry.add_rules(links.low, links.high, tuple(numbered), Origin("", len(rules)))
        self.rules, self.pipeline = rules, Pipeline(registry)

    def result(self, example: Example) -> Object:
        """Raises ConversionError, whose line is the number of a rule."""
        try:
            result = without_carry(self.pipeline.convert(clone(example.obj), example.target))
        except ConversionError:
            # Go overflows in silence, and no rule should copy that.
            if any(type(value) is int and abs(value) >= INT32[-1] for _, value in leaves(example.obj)):
                return example.answer
            raise
        prune(self.pipeline.schemas[example.target], result)
        return result

    def agrees(self, example: Example, paths: list[Path]) -> bool:
        with suppress(ConversionError):
            result = self.result(example)
            return all(same(values_at(result, path), values_at(example.answer, path)) for path in paths)
        return False


@dataclass(frozen=True)
class Attempt:
    """Rules for a link, and the examples that contradict them."""

    outer: list[RuleCall]
    """For the lists, maps and objects around the link, and so for other links too."""
    own: list[RuleCall]
    wrong: list[Example]


class Plan:
    def __init__(self, links: Links, usable: list[Link]) -> None:
        self._links = links
        self.rules: list[RuleCall] = []
        self.of: dict[Link, list[RuleCall]] = {link: [] for link in usable}
        """The rules that take each link to its place. A link that none explain is left out."""
        self.unexplained: dict[Link, Attempt | None] = {}
        self._at = {link: link.lows for link in usable}
        """Where the rules so far have left each link."""
        self._waiting = dict.fromkeys(link for link in usable if link.is_changed)
        while self._waiting:
            # A link has to wait while another is still in its place.
            if not [link for link in list(self._waiting) if self._settle(link)]:
                self._give_up(next(iter(self._waiting)), None)

    def _settle(self, link: Link) -> bool:
        best = None
        try:
            for attempt in self._attempts(link, []):
                best = attempt if best is None or len(attempt.wrong) < len(best.wrong) else best
                if not attempt.wrong:
                    break
        except _Occupied:
            return False
        if best and best.wrong:
            best = self._capped(link, best)
        if best is None or best.wrong:
            self._give_up(link, best)
            return True
        for call in best.outer:
            rule = rule_of(call)
            for other, paths in self._at.items():
                if _is_in(paths[0], call.paths[0]):
                    self._at[other] = [rule.follow(path, True) for path in paths]
                    self.of[other].append(call)
        self.rules += [*best.outer, *best.own]
        self.of[link] += best.own
        self._at[link] = link.highs
        del self._waiting[link]
        return True

    def _give_up(self, link: Link, best: Attempt | None) -> None:
        self.unexplained[link] = best
        del self._waiting[link], self._at[link], self.of[link]

    def _attempts(self, link: Link, outer: list[RuleCall]) -> Iterator[Attempt]:
        olds = _followed(outer, self._at[link])
        for call in self._outer_rules(link, outer, olds[0], link.highs[0]):
            yield from self._attempts(link, [*outer, call])
        for own in self._own_rules(link, olds, link.highs):
            yield from self._tried(link, outer, own)

    def _tried(self, link: Link, outer: list[RuleCall], own: list[RuleCall]) -> Iterator[Attempt]:
        """Where another link is in the same place, the webhook may refuse to have both, or keep that one."""
        new = [*outer, *own]
        rival = next((each for each in self._at if each.highs == link.highs and each is not link), None)
        both = self._with_both(link, rival) if new and rival and not link.separator else []
        only_moves = all(each.name == "move" and each.options.keys() <= {"one_way"} for each in new)
        if link.is_copied and only_moves and not both and not _has_pick(new):
            yield Attempt(outer, own, [])
            return
        cases = [(each, link.highs) for each in (*link.up, *both)] + [(each, link.lows) for each in link.down]
        # Whether a field is there at all is for `fill` and `omit_zero` to explain.
        cases = [(each, paths) for each, paths in cases if any(select(each.answer, path) for path in paths)]
        for options in ({}, {"on_conflict": "keep"}) if both else ({},):
            around, itself = ([_with_move_options(each, options) for each in part] for part in (outer, own))
            with suppress(RegistryError):
                trial = Trial(self._links, [*self.of[link], *around, *itself])
                wrong = [each for each, paths in cases if not trial.agrees(each, paths)]
                if any(paths is link.highs and each not in wrong for each, paths in cases):
                    yield Attempt(around, itself, wrong)

    def _with_both(self, link: Link, rival: Link) -> list[Example]:
        own, others = (
            [value for each in one.up for value in values_at(each.obj, one.lows[0])] for one in (link, rival)
        )
        pair = next(((mine, other) for mine, other in product(own, others) if not same(mine, other)), None)
        values = dict(zip((link.lows[0], rival.lows[0]), pair or (), strict=False))
        example = self._links.observer.holding(values, self._links.low, self._links.high) if pair else None
        return [example] if example else []

    def _capped(self, link: Link, best: Attempt) -> Attempt:
        low, high = self._nodes(link)
        old = _followed(best.outer, self._at[link])[0]
        for examples, leaf, written, node in (
            (link.up, link.highs[0], link.highs[0], high),
            (link.down, link.lows[0], old, low),
        ):
            uncapped = best
            for cap in candidates.caps(examples, leaf, written, node):
                own = [*uncapped.own, cap] if examples is link.up else [cap, *uncapped.own]
                best = min(best, *self._tried(link, best.outer, own), best, key=lambda each: len(each.wrong))
        return best

    def _nodes(self, link: Link) -> tuple[Schema, Schema]:
        low, high = (self._links.crd.schemas[version] for version in (self._links.low, self._links.high))
        return low.at(link.lows[0]) or ANYTHING, high.at(link.highs[0]) or ANYTHING

    def _own_rules(self, link: Link, olds: list[Path], news: list[Path]) -> Iterator[list[RuleCall]]:
        if len(olds) > 1 or len(news) > 1:
            yield from ([each] for each in candidates.part_rules(link, olds, news))
            return
        (old,), (new,) = olds, news
        scope = _shared_scope(old, new)
        in_old, in_new = (
            [each for each in path[len(scope) :] if isinstance(each, Every)] for path in (old, new)
        )
        if in_old + in_new not in ([], [Every.ITEM]):
            return
        self._expect_free(link, new, old)
        if not in_old + in_new:
            ends = [(old, new)]
        elif (new if in_new else old)[-1] is Every.ITEM:
            source, target = old[: len(old) - len(in_old)], new[: len(new) - len(in_new)]
            yield [candidates.list_rule(link, source, target, bool(in_new))]
            return
        elif in_new:
            ends = [(old, each) for each in candidates.picks(link.up, new, new)]
        else:
            ends = [(each, new) for each in candidates.picks(link.down, link.lows[0], old)]
        for source, target in ends[:_PICKS_TRIED]:
            for rule in candidates.value_rules(link, source, target, self._nodes(link)):
                does_nothing = rule == two_ended("move", target, target)
                yield [] if does_nothing else [_with_move_options(rule, _direction(link))]

    def _outer_rules(self, link: Link, before: list[RuleCall], old: Path, new: Path) -> Iterator[RuleCall]:
        """For the outermost object, list or map around the link that is not yet in its place."""
        start = len(_shared_scope(old, new))
        old_end, new_end = (
            next((at for at in range(start, len(path)) if isinstance(path[at], Every)), len(path))
            for path in (old, new)
        )
        kinds = (old[old_end : old_end + 1], new[new_end : new_end + 1])
        olds, news = (
            [path[: at + 1] for at in range(start, min(end, len(path) - 1))]
            for path, end in ((old, old_end), (new, new_end))
        )
        for source, target in product(olds, news):
            are_objects = len(source) < old_end and len(target) < new_end
            is_nested = _is_in(new, source) or _is_in(old, target)
            if are_objects and not is_nested and self._most_go(link, before, source, target, whole=True):
                yield two_ended("move", source, target, **_direction(link))
                return
        source, target = old[:old_end], new[:new_end]
        if all(kinds) and self._most_go(link, before, source, target):
            if kinds[0] == kinds[1]:
                yield two_ended("move", source, target, **_direction(link))
            else:
                yield from candidates.index_rules(link, source, target, old[old_end:], new[new_end:])
        extra = new.count(Every.ITEM) - old.count(Every.ITEM)
        if extra > 0 and kinds[1] == (Every.ITEM,) and new_end < len(new) - 1:
            pairs = [(each, target) for each in olds[::-1] if len(each) < old_end]
        elif extra < 0 and kinds[0] == (Every.ITEM,) and old_end < len(old) - 1:
            pairs = [(source, each) for each in news[::-1] if len(each) < new_end]
        else:
            return
        for pair in pairs:
            if min(map(len, pair)) > 1 and self._most_go(link, before, *pair):
                yield two_ended("wrap", *pair)

    def _most_go(
        self, link: Link, before: list[RuleCall], source: Path, target: Path, whole: bool = False
    ) -> bool:
        """Of the links under `source`, to `target`, while none stays. A `whole` object keeps its names."""
        firsts = _followed(before, [paths[0] for paths in self._at.values()])
        places = dict(zip(self._at, firsts, strict=True))
        inside = [each for each, path in places.items() if _is_in(path, source)]
        names = {each: places[each][len(source) :][:1] if whole else () for each in inside}
        going = [each for each in inside if _is_in(each.highs[0], target + names[each])]
        stays = source != target and any(each not in self._waiting for each in inside)
        if 2 * len(going) <= len(inside) or stays:
            return False
        self._expect_free(link, target, source)
        wanted = {each.highs[0] for each in going}
        there = [path for path in places.values() if _is_in(path, target) and not _is_in(path, source)]
        return not whole or wanted.issuperset(there)

    def _expect_free(self, link: Link, target: Path, source: Path) -> None:
        for other in self._waiting:
            at = self._at[other][0]
            is_leaving = _is_in(at, target) and not _is_in(other.highs[0], target)
            if is_leaving and other is not link and not _is_in(at, source):
                raise _Occupied


class _Occupied(Exception):
    """A link that has yet to move is where another should go."""


def _direction(link: Link) -> dict[str, bool]:
    return {"one_way": True} if link.is_one_way else {}


def _with_move_options(rule: RuleCall, options: dict[str, Any]) -> RuleCall:
    return replace(rule, options=rule.options | options) if rule.name == "move" else rule


def _has_pick(rules: list[RuleCall]) -> bool:
    return any(path != without_picks(path) for rule in rules for path in rule.paths)


def _is_in(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


def _shared_scope(old: Path, new: Path) -> Path:
    """Up to the last list or map that both are in."""
    return scope_of(common_start([old, new]))


def _followed(calls: list[RuleCall], paths: list[Path]) -> list[Path]:
    for rule in map(rule_of, calls):
        if rule.is_unconditional:
            paths = [rule.follow(path, True) for path in paths]
    return paths
