"""The rules that one link's values may follow, the simplest first."""

from collections.abc import Iterator
from typing import Any

from crdbridge.learn.links import Link
from crdbridge.learn.probing import Example
from crdbridge.scaffold.suggestions import RuleCall, scaling, two_ended
from crdbridge_converters.quantity_text import SUFFIXES
from crdbridge_converters.rules.narrowing import bounds_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Where, select
from crdbridge_converters.values import exact, same

_NUMBERS, _SCALARS = (int, float), (str, int, float, bool)
_DURATION_UNITS = ("s", "ms", "m", "h", "us", "ns")
Pairs = list[tuple[Any, Any]]
"""Each is a value at the step's first version, and the one at its second."""


def value_rules(link: Link, old: Path, new: Path, nodes: tuple[Schema, Schema]) -> Iterator[RuleCall]:
    """Between two paths of the same items. `nodes` are the schemas of the link's two leaves."""
    up = _pairs(link.up, link.lows[0], link.highs[0])
    down = [(low, high) for high, low in _pairs(link.down, link.highs[0], link.lows[0])]
    yield two_ended("move", old, new)
    if table := _table(up, down, nodes):
        yield two_ended("move", old, new, values=table)
    types = {type(value) for pair in up for value in pair}
    if nodes[0].type_name != nodes[1].type_name:
        yield two_ended("cast", old, new)
    if str in types and bool not in types:
        yield two_ended("duration", old, new)
    if str in types and int in types:
        yield from (two_ended("duration", old, new, unit=unit) for unit in _DURATION_UNITS[1:])
        yield from (two_ended("quantity", old, new, **({"unit": unit} if unit else {})) for unit in SUFFIXES)
    # The factor shows exactly in whichever direction multiplies.
    numbers = [
        [pair for pair in pairs if all(type(each) in _NUMBERS and each for each in pair)]
        for pairs in (up, down)
    ]
    for factor in dict.fromkeys(exact(high) / exact(low) for pairs in numbers for low, high in pairs[:1]):
        if factor != 1:
            yield scaling(old, new, factor)


def _pairs(examples: list[Example], source: Path, target: Path) -> Pairs:
    found = ((select(each.obj, source), select(each.answer, target)) for each in examples)
    return [(given[0], answered[0]) for given, answered in found if len(given) == len(answered) == 1]


def _table(up: Pairs, down: Pairs, nodes: tuple[Schema, Schema]) -> dict[Any, Any]:
    """Only of values that a schema lists, since a table of any others would fit whatever was tried."""
    low_is_listed, high_is_listed = ("enum" in node.raw or node.type == "boolean" for node in nodes)
    table: dict[Any, Any] = {}
    # Of several values that share a new one, the first comes back.
    for low, high in [*(down if high_is_listed else ()), *(up if low_is_listed else ())]:
        if type(low) in _SCALARS:
            table.setdefault(low, high)
    renamed = [high for low, high in table.items() if not same(low, high)]
    return {low: high for low, high in table.items() if high in renamed}


def list_rule(link: Link, old: Path, new: Path, list_is_new: bool) -> RuleCall:
    """Between a value and a list of values."""
    if not link.separator:
        return two_ended("wrap", old, new)
    return two_ended("split" if list_is_new else "join", old, new, sep=link.separator)


def part_rules(link: Link, olds: list[Path], news: list[Path]) -> Iterator[RuleCall]:
    """Between a string and several fields."""
    splits, separator = len(news) > 1, link.separator
    if not separator:
        return
    examples, whole = (link.down, link.lows[0]) if splits else (link.up, link.highs[0])
    texts = [text for each in examples[:1] for text in select(each.answer, whole)]
    pieces = [piece for text in texts for piece in str(text).split(separator) if piece]
    old, new = (olds[0], news) if splits else (olds, news[0])
    for absent in dict.fromkeys([None, *pieces]):
        for optional in range(max(len(olds), len(news))):
            options = {name: value for name, value in (("absent", absent), ("optional", optional)) if value}
            yield two_ended("split" if splits else "join", old, new, sep=separator, **options)


def index_rules(link: Link, old: Path, new: Path, in_old: Path, in_new: Path) -> Iterator[RuleCall]:
    """Between a list and a map. `in_old` and `in_new` lead from the two to the link's leaves."""
    map_is_new = in_new[0] is Every.VALUE
    (in_list, in_map), (listed, mapped) = (
        each[:: 1 if map_is_new else -1] for each in ((in_old, in_new), (link.lows[0], link.highs[0]))
    )
    holds_one_field = in_list[1:] and not any(isinstance(each, str) for each in in_map[1:2])
    options = {"value": in_list[1]} if holds_one_field else {}
    for example in (link.down if map_is_new else link.up)[:1]:
        keys = [key for entries in select(example.obj, mapped[: -len(in_map)]) for key in entries]
        for item in select(example.answer, listed[: len(listed) - len(in_list) + 1])[:1]:
            for by, value in item.items() if isinstance(item, dict) else ():
                if str(value) in keys and by != options.get("value"):
                    yield RuleCall("index", {"from_": old, "to": new}, {"by": by}, options)


def picks(examples: list[Example], leaf: Path, written: Path) -> Iterator[Path]:
    """`written`, with its last `[]` as each pick that matches the item in which the webhook puts the leaf."""
    inside = leaf[::-1].index(Every.ITEM)
    items = [item for each in examples[:1] for item in select(each.answer, leaf[: len(leaf) - inside])]
    for item in items:
        for name, value in item.items() if select(item, leaf[-inside:]) else ():
            if name != leaf[-inside] and type(value) in (str, int, bool) and value:
                yield (*written[: -inside - 1], Where(name, value), *written[-inside:])


def caps(examples: list[Example], leaf: Path, written: Path, node: Schema) -> Iterator[RuleCall]:
    """For the version that these examples convert to."""
    seen = [value for each in examples for value in select(each.answer, leaf) if type(value) in _NUMBERS]
    if seen:
        most = {} if max(seen) == bounds_of(node)[1] else {"maximum": max(seen)}
        for options in (most, most | {"minimum": min(seen)}):
            yield RuleCall("cap", {"path": written}, {"version": examples[0].target}, options)
