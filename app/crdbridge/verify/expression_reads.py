"""The fields that a CEL expression reads, and the literals that it compares them with.

This reads the text loosely. A wrong guess costs a few objects, and each is still checked against its schema.
"""

import ast
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from crdbridge_converters.rules.expression import STRING_LITERAL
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


@dataclass
class Read:
    path: Path
    literals: list[Any] = field(default_factory=list)
    """Those that stand beside it in the text."""


def reads_of(text: str, variables: Mapping[str, Path]) -> list[Read]:
    """`variables` says where `self`, `item` and `object` are."""
    bound = dict(variables)
    reads: list[Read] = []
    waiting: list[Any] = []
    key = None
    at = 0
    while token := _TOKEN.search(text, at):
        at = token.end()
        if token["word"] in bound:
            path, at = _selected(text, at, bound[token["word"]])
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


def _selected(text: str, at: int, path: Path) -> tuple[Path, int]:
    """The path with the fields and indexes that follow in the text, and where they end."""
    while selector := _SELECTOR.match(text, at):
        at = selector.end()
        if selector["index"]:
            path = (*path, Every.ITEM)
        else:
            path = (*path, selector["name"] or _unquoted(selector["key"]))
    return path, at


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
    """CEL's escapes are Python's, but for a few."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return str(ast.literal_eval(literal))
        except SyntaxError:
            return literal.lstrip("rR")[1:-1]
