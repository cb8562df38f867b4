"""`move`: a field gets another path, and perhaps another value. Each rule with two ends builds on it."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Literal, Self

from crdbridge_converters.calling import UserFunction
from crdbridge_converters.errors import ConversionError, RegistryError
from crdbridge_converters.rules.arguments import When, conditions, parse_paths, refusal
from crdbridge_converters.rules.base import Action, Input, Rule, Way, caller, scope_of
from crdbridge_converters.rules.expression import Expression, as_cel
from crdbridge_converters.rules.fields import ABSENT, SCALARS, Fields, holder, is_clear, put, take
from crdbridge_converters.rules.scope import for_each, for_each_with_variables, split_scope
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import ANYTHING, Schema, types_of
from crdbridge_converters.schema.paths import Path, Repeat, covered, is_under, render
from crdbridge_converters.values import Object, canonical, checked_clone, clone, show

Mapper = Callable[[Any], Any]
"""From a field's value to its new one, or to ABSENT if it has none."""
Check = Callable[[Any, Any], bool]
_REMEMBERED_VALUES = 256
_LONGEST_REMEMBERED = 256


class Move(Rule):
    low: Path
    high: Path
    one_way: bool = False
    keep_occupied: bool = False

    @classmethod
    def between(cls, from_: str, to: str, when: When, **options: Any) -> Self:
        """From the user's arguments. Raises RegistryError."""
        # For a rule that leaves values as they are, to move every item is to move the list.
        low, high = parse_paths(from_, to, whole_lists=cls is Move)
        return cls(low=low, high=high, when=conditions(when), **options)

    def ends(self, up: bool) -> tuple[Path, Path]:
        """From where, and to where."""
        return (self.low, self.high) if up else (self.high, self.low)

    def schemas(self, way: Way) -> tuple[Schema, Schema]:
        """Of what it reads, and of what it writes."""
        old, new = self.ends(way.up)
        return way.reads.get(old, ANYTHING), way.writes.get(new, ANYTHING)

    def mapper(self, way: Way) -> Mapper | None:
        """What becomes of the value, unless it stays as it is. A null always does."""
        return None

    @property
    def provable(self) -> bool:
        nested = is_under(self.low, self.high) or is_under(self.high, self.low)
        repeats = any(isinstance(part, Repeat) for part in self.low)
        return not (self.one_way or self.keep_occupied or nested or repeats)

    def action(self, way: Way) -> Action | None:
        if self.one_way and not way.up:
            return None
        scope, (old, new) = split_scope(*self.ends(way.up))
        old_name, new_name = old[-1], new[-1]
        mapper = self.mapper(way)
        maps, maps_back = bool(mapper or self.mapper(way.back)), self.maps_back(way)
        unwraps, has_parent, is_rename = is_under(old, new), len(old) > 1, old[:-1] == new[:-1]

        def move(node: Object) -> bool:
            parent = holder(node, old) if has_parent else node
            if parent is None or old_name not in parent:
                parent = holder(node, new) or {}
                if unwraps and parent.get(new_name) == {}:
                    del parent[new_name]  # An empty wrapper has nothing to unwrap, and is of the wrong type.
                return new_name not in parent
            value = parent[old_name]
            result = value if mapper is None or value is None else mapper(value)
            if result is ABSENT:
                self.without_result(node, old, new)
                return False
            del parent[old_name]
            if is_rename and new_name not in parent:
                parent[new_name] = result
            else:
                if has_parent and not parent:
                    take(node, old[:-1])
                was_clear = is_clear(node, new)
                put(node, new, result, keep=self.keep_occupied)
                if not was_clear:
                    return False
            return not maps or maps_back(value, result)

        return for_each(self, way, scope, old, move)

    def without_result(self, node: Object, old: Fields, new: Fields) -> None:
        """What to do where the mapper gives ABSENT. By default the field stays where it is."""

    def maps_back(self, way: Way) -> Check:
        """Tells from a value and its result whether the result is sure to map back to the value."""
        inverse = self.mapper(way.back) or (lambda result: result)

        def check(value: Any, result: Any) -> bool:
            if type(value) not in SCALARS or type(result) not in SCALARS:
                return False
            try:
                back = inverse(result)
            except ConversionError:
                return False
            return type(back) is type(value) and back == value

        return check

    def inputs(self, way: Way) -> list[Input]:
        return [Input(self.ends(way.up)[0])]

    def reshape(self, shape: Shape, way: Way) -> None:
        old, new = self.ends(way.up)
        moved = shape.find(old) if self.one_way and not way.up else shape.take(old)
        shape.put(new, self.shape_written(moved, way))

    def shape_written(self, read: Shape, way: Way) -> Shape:
        """What the rules after it may count on."""
        return Shape() if self.mapper(way) else read

    def follow(self, path: Path, up: bool) -> Path:
        old, new = self.ends(up)
        length = None if self.one_way and not up else covered(old, path)
        if length is None:
            return path
        scope, inside = len(scope_of(old)), path[length:]
        return (*path[: length - len(old) + scope], *new[scope:], *(inside and self.follow_inside(inside)))

    def follow_inside(self, inside: Path) -> Path:
        """Where a part of the value goes. The path is not empty."""
        return inside


class ComputedMove(Move):
    up: Mapper | Expression | None
    down: Mapper | Expression | None

    @property
    def provable(self) -> bool:
        """If the way back depends on the value alone, trying it on the result shows what it will give."""
        expressions = [each for each in (self.up, self.down) if isinstance(each, Expression)]
        is_mixed = bool(expressions) and (callable(self.up) or callable(self.down))
        return (
            super().provable and not is_mixed and all(each.reads.keys() <= {"self"} for each in expressions)
        )

    def own_expression(self, way: Way) -> Expression | None:
        given = self.up if way.up else self.down
        return given if isinstance(given, Expression) and (way.up or not self.one_way) else None

    def check(self, way: Way) -> None:
        super().check(way)
        if expression := self.own_expression(way):
            expression.check(*self.schemas(way))

    def action(self, way: Way) -> Action | None:
        expression = self.own_expression(way)
        if expression is None or (self.provable and self.is_unconditional):
            return super().action(way)
        scope, (old, new) = split_scope(*self.ends(way.up))
        wanted = types_of(self.schemas(way)[1].raw)

        def relocate(node: Object, variables: Object) -> None:
            if "self" not in variables:
                return
            result = None if variables["self"] is None else expression.evaluate(variables, wanted)
            if result is not ABSENT:
                take(node, old)
                put(node, new, result, keep=self.keep_occupied)

        return for_each_with_variables(self, way, scope, old, relocate)

    def mapper(self, way: Way) -> Mapper | None:
        if expression := self.own_expression(way):
            return _computing(expression, *self.schemas(way))
        given = self.up if way.up else self.down
        return given if callable(given) else None


def _computing(expression: Expression, source: Schema, target: Schema) -> Mapper:
    """For an expression that reads only `self`. The result may be ABSENT."""
    wanted = types_of(target.raw)

    def compute(value: Any) -> Any:
        return expression.evaluate_on({"self": as_cel(value, source)}, wanted)

    if not wanted.isdisjoint(("object", "array")):
        return compute

    # Most fields have few different values, and CEL gives the same result each time.
    remembered = lru_cache(_REMEMBERED_VALUES, typed=True)(compute)

    def look_up(value: Any) -> Any:
        is_small = len(value) <= _LONGEST_REMEMBERED if type(value) is str else type(value) in (int, bool)
        return remembered(value) if is_small else compute(value)

    return look_up


class MapValues(Move):
    pairs: list[list[Any]]
    """Each is a value at `low`, and the one at `high`."""

    def mapper(self, way: Way) -> Mapper:
        """Where several values share a new one, the first of them comes back."""
        pairs = self.pairs if way.up else [pair[::-1] for pair in reversed(self.pairs)]
        table = {canonical(old): new for old, new in pairs}
        return lambda value: clone(table.get(canonical(value), value))

    def inputs(self, way: Way) -> list[Input]:
        return [Input(self.ends(way.up)[0], tuple(low if way.up else high for low, high in self.pairs))]

    def reshape(self, shape: Shape, way: Way) -> None:
        ((path, values),) = self.inputs(way)
        if shape.find(path).schema.type == "string":
            for value in values:
                if isinstance(value, bool | int | float):
                    reason = f"{render(path)} is a string in {way.source}, so {show(value)} can never match"
                    raise RegistryError(f"{reason}: quote it", self.origin)
        super().reshape(shape, way)


def move(
    from_: str,
    to: str,
    *,
    values: Mapping[Any, Any] | None = None,
    up: Mapper | str | None = None,
    down: Mapper | str | None = None,
    one_way: bool = False,
    on_conflict: Literal["raise", "keep"] = "raise",
    when: When = None,
) -> Rule:
    """Move or rename a field, and remove the parents that this empties.

    `values` maps old values to new ones and passes others through. `up` and `down` compute the new value:
    each is a CEL expression or a function. `one_way` does nothing going down. An occupied target raises,
    unless `on_conflict` is "keep".
    """
    if on_conflict not in ("raise", "keep"):
        raise refusal(f'on_conflict is "raise" or "keep", not {on_conflict!r}')
    options = {"one_way": one_way, "keep_occupied": on_conflict == "keep"}
    if values is None and up is None and down is None:
        return Move.between(from_, to, when, **options)
    if values is None:
        return ComputedMove.between(from_, to, when, up=_computation(up), down=_computation(down), **options)
    if up or down:
        raise refusal("move takes either values, or up and down")
    try:
        pairs = checked_clone(list(values.items()))
    except (ValueError, AttributeError):
        raise refusal("values must map JSON values to JSON values") from None
    return MapValues.between(from_, to, when, pairs=pairs, **options)


def _computation(given: Mapper | str | None) -> Mapper | Expression | None:
    if callable(given):
        return UserFunction(given, caller()).map_value
    return None if given is None else Expression(given, caller())
