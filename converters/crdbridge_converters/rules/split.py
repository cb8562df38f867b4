"""`split` and `join`: one string at one end, and several fields or the items of one list at the other."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, Literal

from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.arguments import When, check_same_scope, conditions, parse_path, refusal
from crdbridge_converters.rules.base import Action, Input, Rule, Way
from crdbridge_converters.rules.fields import ABSENT, Fields, holder, is_clear, put, take, value_at
from crdbridge_converters.rules.index import ListRule
from crdbridge_converters.rules.move import Mapper
from crdbridge_converters.rules.scope import for_each, for_each_with_variables, split_scope
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import ANYTHING, types_of
from crdbridge_converters.schema.paths import Path, Repeat, is_under, render
from crdbridge_converters.values import Object, canonical, dig, show

INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class SplitList(ListRule):
    sep: str
    splits_going_up: bool

    def mapper(self, way: Way) -> Mapper:
        if way.up != self.splits_going_up:
            return self._text
        return partial(self._items, of_integers=(self.schemas(way)[1].items or ANYTHING).type == "integer")

    def _items(self, text: Any, of_integers: bool) -> list[Any]:
        if not isinstance(text, str):
            raise ConversionError.of_value(text, "is not a string")
        pieces = text.split(self.sep) if text else []
        if not of_integers:
            return pieces
        for piece in pieces:
            if not INTEGER.fullmatch(piece):
                raise ConversionError.of_value(piece, "is not a whole number, which each item must be")
        return [int(piece) for piece in pieces]

    def _text(self, items: Any) -> str:
        if type(items) is not list:
            raise ConversionError.of_value(items, "is not a list")
        for item in items:
            if type(item) not in (str, int):
                raise ConversionError.of_value(item, "is neither a string nor a whole number", "the item")
        return self.sep.join(map(str, items))

    def check(self, way: Way) -> None:
        super().check(way)
        path, read = render(self.ends(way.up)[0]), self.schemas(way)[0]
        items = read.items or ANYTHING
        if way.up == self.splits_going_up:
            if "string" not in types_of(read.raw):
                raise RegistryError(f"{path} is of type {read.type_name}, not a string", self.origin)
        elif "array" not in types_of(read.raw):
            reason = f"{path} is of type {read.type_name}, but one path for all the parts must be a list"
            raise RegistryError(reason, self.origin)
        elif items.type not in (None, "string", "integer"):
            reason = f"{path} has items of type {items.type_name}, not strings or integers"
            raise RegistryError(reason, self.origin)

    def inputs(self, way: Way) -> list[Input]:
        sep = self.sep
        texts = ("", "1", f"2{sep}1", f"1{sep}2{sep}1")
        lists: tuple[Any, ...] = ([], [""], ["b", "a"], [f"a{sep}b", "c"], [2, 1, 2])
        return [Input(self.ends(way.up)[0], texts if way.up == self.splits_going_up else lists)]

    def follow_inside(self, inside: Path) -> Path:
        """An item is in the string, which has no parts that a path can name."""
        return ()


class Split(Rule):
    whole: Path
    parts: tuple[Path, ...]
    sep: str
    absent: str | None
    optional: int
    splits_going_up: bool

    @property
    def provable(self) -> bool:
        paths = self.paths()
        nested = any(is_under(inner, outer) for inner in paths for outer in paths)
        return not nested and not any(isinstance(part, Repeat) for part in self.whole)

    @property
    def _fewest(self) -> int:
        return len(self.parts) - self.optional

    def action(self, way: Way) -> Action:
        scope, (whole, *parts) = split_scope(self.whole, *self.parts)
        splits = way.up == self.splits_going_up
        schemas = way.writes if splits else way.reads
        integers = [path in schemas and schemas[path].type == "integer" for path in self.parts]
        group = _group_of(whole, parts)

        def split_text(node: Object) -> bool:
            text = take(node, whole)
            was_clear = all(is_clear(node, fields) for fields in parts)
            if text is ABSENT or text is None:
                no_group = not group or value_at(node, group) is ABSENT
                return text is ABSENT and was_clear and no_group
            values = self._values(text, parts, integers)
            if group:
                put(node, group, {}, keep=True)
            for fields, value in zip(parts, values, strict=True):
                if value is not ABSENT:
                    put(node, fields, value)
            has_value = any(value is not ABSENT for value in values)
            return was_clear and has_value and self._joined(values) == text

        def join_parts(node: Object) -> bool:
            has_group = bool(group) and holder(node, parts[0]) is not None
            values = [take(node, fields) for fields in parts]
            if group and dig(node, *group) == {}:
                take(node, group)
            was_clear = is_clear(node, whole)
            has_value = any(value is not ABSENT and value is not None for value in values)
            if not (has_value or (has_group and self.absent is not None)):
                untouched = not has_group and all(value is ABSENT for value in values)
                return was_clear and untouched
            text = self._joined(values)
            put(node, whole, text)
            return was_clear and has_value and self._splits_into(values, text, parts, integers)

        def string(node: Object) -> str:
            """So that one condition on `self` serves both directions."""
            return self._joined([value_at(node, fields) for fields in parts])

        if splits or not self.when:
            return for_each(self, way, scope, whole, split_text if splits else join_parts)
        return for_each_with_variables(self, way, scope, whole, lambda node, _: join_parts(node), string)

    def _values(self, text: Any, parts: list[Fields], integers: list[bool]) -> list[Any]:
        """One for each part. ABSENT for those that are left out."""
        pieces = text.split(self.sep) if isinstance(text, str) else []
        if not self._fewest <= len(pieces) <= len(parts):
            count = f"{self._fewest} to {len(parts)}" if self.optional else len(parts)
            raise ConversionError.of_value(text, f"is not {count} parts separated by {show(self.sep)}")
        values = [ABSENT] * len(parts)
        for at, piece in enumerate(pieces):
            if piece == self.absent or (integers[at] and not piece):
                continue
            if integers[at] and not INTEGER.fullmatch(piece):
                raise ConversionError.of_value(piece, f"is not a whole number, which {parts[at][-1]} must be")
            values[at] = int(piece) if integers[at] else piece
        return values

    def _splits_into(self, values: list[Any], text: str, parts: list[Fields], integers: list[bool]) -> bool:
        try:
            again = self._values(text, parts, integers)
        except ConversionError:
            return False
        return all(type(a) is type(b) and a == b for a, b in zip(again, values, strict=True))

    def _joined(self, values: list[Any]) -> str:
        count = len(values)
        while count > self._fewest and (values[count - 1] is ABSENT or values[count - 1] is None):
            count -= 1
        return self.sep.join(map(self._spell, values[:count]))

    def _spell(self, value: Any) -> str:
        if value is ABSENT or value is None:
            return self.absent or ""
        return value if isinstance(value, str) else canonical(value).decode()

    def inputs(self, way: Way) -> list[Input]:
        pieces = ("1", "a", "", self.absent or "0")
        if way.up == self.splits_going_up:
            counts = range(len(self.parts), self._fewest - 1, -1)
            texts = (self.sep.join([piece] * count) for count in counts for piece in pieces)
            return [Input(self.whole, tuple(texts))]
        return [Input(path, (*pieces, f"a{self.sep}b")) for path in self.parts]

    def reshape(self, shape: Shape, way: Way) -> None:
        splits = way.up == self.splits_going_up
        read, written = ((self.whole,), self.parts) if splits else (self.parts, (self.whole,))
        for path in read:
            shape.take(path)
        for path in written:
            shape.put(path, Shape())


def _group_of(whole: Fields, parts: list[Fields]) -> Fields:
    """The object that the parts have to themselves, if any. An empty one means that all are absent."""
    group = parts[0][:-1]
    shared = all(part[:-1] == group for part in parts)
    holds_whole = whole[:-1][: len(group)] == group
    return group if shared and not holds_whole else ()


def split(
    from_: str,
    into: str | Sequence[str],
    sep: str,
    absent: str | None = None,
    optional: int = 0,
    *,
    when: When = None,
) -> Rule:
    """Split one string at each `sep`, into several fields or into one list.

    With several paths as `into`, the string must have a part for each, but the last `optional` parts may be
    missing. Any other number of parts cannot convert. A part equal to `absent` is left out. A part becomes an
    integer where its field is one. Going back, a field that is not set is written as `absent`, or as nothing,
    and optional parts at the end that are not set are left off with their separators. A field whose value
    has `sep` in it cannot convert if that makes too many parts.

    With one path, which may be `from_`, the parts are the items of a list of strings or of integers. The
    empty string is the empty list. Nothing is trimmed, and `absent` and `optional` do not apply.

    Carry keeps what the way back would change, such as `007` for 7, or an item that has `sep` in it. Such
    an item comes back as several once the string is edited at it or before it.
    """
    return _splitting_rule("split", from_, into, sep, absent, optional, when)


def _splitting_rule(
    name: Literal["split", "join"],
    string: str,
    paths: str | Sequence[str],
    sep: str,
    absent: str | None,
    optional: int,
    when: When,
) -> Rule:
    listed = [paths] if isinstance(paths, str) else paths
    parts = tuple(map(parse_path, listed)) if isinstance(listed, Collection) else ()
    if not parts or len(set(parts)) != len(parts) or not isinstance(sep, str) or not sep:
        wanted = "a list of two or more different paths, or the path of one list, and a separator"
        raise refusal(f"{name} needs {wanted}")
    whole = parse_path(string)
    check_same_scope(whole, *parts)
    shared: dict[str, Any] = {"sep": sep, "splits_going_up": name == "split", "when": conditions(when)}
    if len(parts) == 1:
        if absent is not None or optional:
            raise refusal(f"{name} takes neither absent nor optional for a list")
        low, high = (whole, parts[0]) if name == "split" else (parts[0], whole)
        return SplitList(low=low, high=high, **shared)
    if type(optional) is not int or not 0 <= optional < len(parts):
        reason = f"optional is how many of the last parts may be missing: 0 to {len(parts) - 1}"
        raise refusal(f"{reason}, not {optional!r}")
    return Split(whole=whole, parts=parts, absent=absent, optional=optional, **shared)


def join(
    from_: str | Sequence[str],
    to: str,
    sep: str,
    absent: str | None = None,
    optional: int = 0,
    *,
    when: When = None,
) -> Rule:
    """Join several fields, or the items of one list, into a string with `sep` between them.

    It is `split` the other way round, with the same `absent`, `optional` and limits: `from_` has the parts,
    and `to` is the string.
    """
    return _splitting_rule("join", to, from_, sep, absent, optional, when)
