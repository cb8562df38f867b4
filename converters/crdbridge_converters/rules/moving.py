"""`move` and `duration`."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from crdbridge_converters.calling import blame, returned
from crdbridge_converters.durations import UNITS, format_duration, parse_duration
from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.base import ABSENT, SCALARS, Action, Fields, Rule, caller, holder, put, take
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.paths import Every, Path, Repeat, covered, render
from crdbridge_converters.values import Object, canonical, checked_clone, clone, show

Mapper = Callable[[Any], Any]


class Move(Rule):
    def __init__(
        self,
        from_: str,
        to: str,
        up: Mapper | None,
        down: Mapper | None,
        *,
        one_way: bool = False,
        keep: bool = False,
    ) -> None:
        super().__init__()
        low, high = self.parse(from_), self.parse(to)
        while not (up or down) and low[1:] and low[-1] == high[-1] and isinstance(low[-1], Every):
            low, high = low[:-1], high[:-1]  # To move every item is to move the list.
        self.scoped(low, high)
        self._ends = {True: (low, high), False: (high, low)}
        self._mappers = {True: up, False: down}
        self._one_way = one_way
        self._keep = keep
        nested = low != high and (low == high[: len(low)] or high == low[: len(high)])
        self.provable = not (one_way or keep or nested or any(isinstance(part, Repeat) for part in low))

    def action(self, up: bool, source: str) -> Action | None:
        if self._one_way and not up:
            return None
        scope, (old, new) = self.scoped(*self._ends[up])
        mapper, keep = self._mappers[up], self._keep
        unwraps = old[: len(new)] == new != old

        maps, returns = any(self._mappers.values()), self._check(up)

        def change(node: Object) -> bool:
            value = take(node, old)
            if value is ABSENT:
                parent = holder(node, new) or {}
                if unwraps and parent.get(new[-1]) == {}:
                    del parent[new[-1]]  # An empty wrapper has nothing to unwrap, and is of the wrong type.
                return new[-1] in parent
            result = value if mapper is None or value is None else mapper(value)
            doubt = not _is_clear(node, new) or (maps and not returns(value, result))
            put(node, new, result, keep=keep)
            return doubt

        def rename(node: Object) -> bool:
            """The same, where no parent is made or emptied."""
            parent = holder(node, old) if old[1:] else node
            if not parent or after in parent:
                return change(node)
            if before not in parent:
                return False
            value = parent.pop(before)
            parent[after] = result = value if mapper is None or value is None else mapper(value)
            return maps and not returns(value, result)

        before, after = old[-1], new[-1]
        return self.over(scope, old, rename if old[:-1] == new[:-1] else change)

    def _check(self, up: bool) -> Callable[[Any, Any], bool]:
        """Whether a result is sure to map back to its value."""
        inverse = self._mappers[not up] or (lambda result: result)

        def returns(value: Any, result: Any) -> bool:
            try:
                back = inverse(result) if type(value) in SCALARS and type(result) in SCALARS else ABSENT
            except ConversionError:
                return False
            return type(back) is type(value) and back == value

        return returns

    def reshape(self, shape: Shape, up: bool, source: str) -> None:
        old, new = self._ends[up]
        moved = shape.find(old) if self._one_way and not up else shape.take(old)
        shape.put(new, Shape() if self._mappers[up] else moved)

    def follow(self, path: Path, up: bool) -> Path:
        old, new = self._ends[up]
        length = None if self._one_way and not up else covered(old, path)
        if length is None:
            return path
        scope = len(self.scoped(old)[0])
        return (*path[: length - len(old) + scope], *new[scope:], *path[length:])


def _is_clear(node: Object, fields: Fields) -> bool:
    """Would taking the field out again leave the node as it is now?"""
    for name in fields[:-1]:
        if name not in node:
            return True
        node = node[name]
        if type(node) is not dict or not node:
            return False
    return fields[-1] not in node


class Duration(Move):
    def _check(self, up: bool) -> Callable[[Any, Any], bool]:
        return super()._check(up) if up else lambda number, _: type(number) is int


class MapValues(Move):
    def __init__(self, from_: str, to: str, values: Mapping[Any, Any], *, one_way: bool, keep: bool) -> None:
        try:
            pairs = checked_clone(list(values.items()))
        except (ValueError, AttributeError):
            raise RegistryError("values must map JSON values to JSON values", caller()) from None
        back = [[new, old] for old, new in reversed(pairs)]
        super().__init__(from_, to, _lookup(pairs), _lookup(back), one_way=one_way, keep=keep)
        self._inputs = {True: [old for old, _ in pairs], False: [new for _, new in pairs]}

    def reshape(self, shape: Shape, up: bool, source: str) -> None:
        old = self._ends[up][0]
        for value in self._inputs[up] if shape.find(old).schema.type == "string" else ():
            if isinstance(value, bool | int | float):
                reason = f"{render(old)} is a string in {source}, so {show(value)} can never match: quote it"
                raise RegistryError(reason, self.origin)
        super().reshape(shape, up, source)


def _lookup(pairs: list[list[Any]]) -> Mapper:
    table = {canonical(old): new for old, new in pairs}
    return lambda value: clone(table.get(canonical(value), value))


def _guarded(function: Mapper) -> Mapper:
    origin = caller()

    def mapper(value: Any) -> Any:
        try:
            result = function(value)
        except (Exception, SystemExit) as error:
            raise blame(error, origin) from error
        return returned(result, origin, whole=False)

    return mapper


def move(
    from_: str,
    to: str,
    *,
    values: Mapping[Any, Any] | None = None,
    up: Mapper | None = None,
    down: Mapper | None = None,
    one_way: bool = False,
    on_conflict: Literal["raise", "keep"] = "raise",
) -> Rule:
    """Move or rename a field, and remove the parents that this empties.

    `values` maps old values to new ones and passes others through; `up` and `down` are value functions.
    `one_way` does nothing going down. An occupied target raises, unless `on_conflict` is "keep".
    """
    if on_conflict not in ("raise", "keep"):
        raise RegistryError(f'on_conflict is "raise" or "keep", not {on_conflict!r}', caller())
    keep = on_conflict == "keep"
    if values is None:
        return Move(from_, to, up and _guarded(up), down and _guarded(down), one_way=one_way, keep=keep)
    if up or down:
        raise RegistryError("move takes either values, or up and down", caller())
    return MapValues(from_, to, values, one_way=one_way, keep=keep)


def duration(from_: str, to: str, unit: str = "s") -> Rule:
    """Turn a Go duration such as `1m30s` into a whole number of `unit`, cutting off any fraction."""
    if unit not in UNITS:
        raise RegistryError(f"unit is one of ns, us, ms, s, m and h, not {unit!r}", caller())
    size = UNITS[unit]

    def to_number(text: Any) -> int:
        try:
            nanoseconds = parse_duration(text if isinstance(text, str) else "")
        except ValueError as error:
            raise ConversionError(f"{show(text)} {error}") from None
        return nanoseconds // size if nanoseconds >= 0 else -(-nanoseconds // size)

    def to_text(number: Any) -> str:
        try:
            if type(number) not in (int, float) or number != int(number):
                raise ValueError("is not a whole number")
            return format_duration(int(number) * size)
        except ValueError as error:
            raise ConversionError(f"{show(number)} {error}") from None

    return Duration(from_, to, to_number, to_text)
