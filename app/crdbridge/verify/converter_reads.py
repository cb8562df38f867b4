"""The fields and values that rules and functions look at, which show what is worth trying.

CEL is read loosely. A wrong guess costs a few objects, and each is still checked against its schema.
"""

import ast
import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

from crdbridge_converters.direction import Direction
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Step
from crdbridge_converters.rules.base import Rule, Way
from crdbridge_converters.rules.expression import STRING_LITERAL
from crdbridge_converters.rules.move import Move
from crdbridge_converters.schema.paths import Every, Path

_NAME = r"[A-Za-z_]\w*"
_SELECTOR = re.compile(
    rf"\s*\.\??(?P<name>{_NAME})\b(?!\s*\()"
    rf"|\[\??\s*(?P<key>{STRING_LITERAL})\s*\]|\[\??\s*(?P<index>\d+)\s*\]"
)
_TOKEN = re.compile(
    rf"(?P<string>{STRING_LITERAL})(?P<is_key>\s+in\s+(?={_NAME}))?"
    r"|(?P<number>-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)u?"
    rf"|(?P<word>\.?{_NAME})"
)
_MACRO = re.compile(rf"\s*\.(?:all|exists|exists_one|filter|map)\(\s*(?P<variable>{_NAME})\s*,")
_MAX_VISITED = 10_000


@dataclass
class Read:
    path: Path
    literals: list[Any] = field(default_factory=list)
    """Those that stand beside it in the text."""


@dataclass(frozen=True)
class RuleReads:
    rule: Rule
    inputs: list[Read]
    deciding: list[Read]
    """What else decides what the rule does: the fields in its CEL, and those that it gives way to."""
    gives_way: bool
    """Does it drop its input where its target is set?"""


def step_of(pipeline: Pipeline, direction: Direction) -> Step:
    return pipeline.registry.steps[frozenset((direction.source, direction.target))]


def reads_of_rules(pipeline: Pipeline, direction: Direction) -> Iterator[RuleReads]:
    """With the paths of the version that the direction leaves."""
    way, rules = direction.way, step_of(pipeline, direction).rules_from(direction.source)
    for index, rule in enumerate(rules):
        inputs = [Read(path, list(examples)) for path, examples in rule.inputs(way)]
        if rule.inherited_annotation:
            inputs.append(Read(("metadata", "annotations", rule.inherited_annotation)))
        deciding = [
            read for each in rule.expressions(way) for read in _reads_of(each.text, rule.variables(way))
        ]
        rivals = _rivals(rule, rules[:index], way)
        deciding += map(Read, rivals)
        # Each is traced back to where it was before the earlier rules moved it.
        for earlier in reversed(rules[:index]):
            if earlier.is_unconditional:
                for read in (*inputs, *deciding):
                    read.path = earlier.follow(read.path, not way.up)
        yield RuleReads(rule, inputs, [read for read in deciding if read.path], gives_way=bool(rivals))


def _rivals(rule: Rule, earlier: tuple[Rule, ...], way: Way) -> list[Path]:
    """Of a move with `on_conflict="keep"`: its target, and the fields that earlier moves put there."""
    if not isinstance(rule, Move) or not rule.keep_occupied or (rule.one_way and not way.up):
        return []
    target = rule.ends(way.up)[1]
    moves = [each.ends(way.up) for each in earlier if isinstance(each, Move)]
    return [target, *(old for old, new in moves if new == target)]


def _reads_of(text: str, variables: Mapping[str, Path]) -> list[Read]:
    """The fields in a CEL expression. `variables` says where `self`, `item` and `object` are."""
    bound = dict(variables)
    reads: list[Read] = []
    waiting: list[Any] = []
    key = None
    at = 0
    while token := _TOKEN.search(text, at):
        at = token.end()
        if token["word"] in bound:
            path = bound[token["word"]]
            while selector := _SELECTOR.match(text, at):
                segment = Every.ITEM if selector["index"] else selector["name"] or _unquoted(selector["key"])
                path, at = (*path, segment), selector.end()
            if macro := _MACRO.match(text, at):
                bound[macro["variable"]] = path = (*path, Every.ITEM)
                at = macro.end()
            if key is not None:
                # The text does not say whether `in` looks for a map's key or a list's item.
                reads += [Read((*path, key)), Read((*path, Every.ITEM), [key])]
            reads.append(Read(path, waiting))
            waiting, key = [], None
        elif token["is_key"]:
            key = _unquoted(token["string"])
        elif not token["word"]:
            literals = _variants(token)
            is_left_operand = re.match(rf"\s*[=!<>]=?\s*{_NAME}", text[at:])
            (waiting if is_left_operand or not reads else reads[-1].literals).extend(literals)
    return reads


def _variants(token: re.Match[str]) -> list[Any]:
    """A literal, and what falls on each side of a comparison with it."""
    if token["string"]:
        text = _unquoted(token["string"])
        return [text, f"{text}1", f"1{text}"]
    number = int(token["number"]) if token["number"].lstrip("-").isdigit() else float(token["number"])
    if not abs(number) < 2**63 - 1:
        return []
    return [number, number + 1, number - 1, token["number"]]


def _unquoted(literal: str) -> str:
    text = cel_literal(literal)
    return text if isinstance(text, str) else literal.lstrip("rR")[1:-1]


def cel_literal(token: str) -> object:
    """CEL writes strings and numbers as Python does, but for a few escapes. None for any other token."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.literal_eval(token)
        except (SyntaxError, ValueError):
            return None


def constants_of(function: Callable[..., Any]) -> Iterator[str | int]:
    """The names and values that it mentions, with those of the helpers and tables of its own module."""
    function = inspect.unwrap(function)
    names = getattr(function, "__globals__", {})
    queue: list[Any] = [function]
    seen: set[int] = set()
    for item in queue:
        if id(item) in seen or len(seen) > _MAX_VISITED:
            continue
        seen.add(id(item))
        if isinstance(item, FunctionType) and item.__globals__ is names:
            queue += [item.__code__, item.__defaults__, *inspect.getclosurevars(item).nonlocals.values()]
        elif isinstance(item, CodeType):
            queue += [*item.co_consts, *(names.get(name) for name in item.co_names)]
        elif isinstance(item, dict):
            queue += [*item, *item.values()]
        elif isinstance(item, list | tuple):
            queue += item
        elif isinstance(item, set | frozenset):
            queue += sorted(item, key=repr)
        elif type(item) is int and abs(item) < 2**31:
            yield item
        elif type(item) is str and re.fullmatch(r"([-.a-z0-9]{1,253}/)?[!-~]{1,63}", item):
            yield from dict.fromkeys((item, *item.split(".")))
