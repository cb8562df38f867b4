"""`move`: a field gets another path, and perhaps another value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from crdbridge_converters.calling import UserFunction
from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import Input, Rule, Way, When, caller, conditions
from crdbridge_converters.rules.computed_move import ComputedMove
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.rules.plain_move import Mapper, Move, parse_ends
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import canonical, checked_clone, clone, show


@dataclass(frozen=True, eq=False, kw_only=True)
class MapValues(Move):
    low_values: tuple[Any, ...]
    high_values: tuple[Any, ...]

    def inputs(self, way: Way) -> list[Input]:
        return [Input(self.low, self.low_values) if way.up else Input(self.high, self.high_values)]

    def reshape(self, shape: Shape, way: Way) -> None:
        ((path, values),) = self.inputs(way)
        if shape.find(path).schema.type == "string":
            for value in values:
                if isinstance(value, bool | int | float):
                    reason = f"{render(path)} is a string in {way.source}, so {show(value)} can never match"
                    raise RegistryError(f"{reason}: quote it", self.origin)
        super().reshape(shape, way)


def _lookup(pairs: list[list[Any]]) -> Mapper:
    table = {canonical(old): new for old, new in pairs}
    return lambda value: clone(table.get(canonical(value), value))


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
        raise RegistryError(f'on_conflict is "raise" or "keep", not {on_conflict!r}', caller())
    low, high = parse_ends(from_, to, maps=bool(up or down) or values is not None)
    shared: dict[str, Any] = {"low": low, "high": high, "one_way": one_way, "when": conditions(when)}
    shared["keep_occupied"] = on_conflict == "keep"
    if values is not None:
        if up or down:
            raise RegistryError("move takes either values, or up and down", caller())
        return _mapping(values, shared)
    map_up, map_down = (
        UserFunction(each, caller()).map_value if callable(each) else None for each in (up, down)
    )
    first, second = (
        None if each is None or callable(each) else Expression(each, caller()) for each in (up, down)
    )
    if first or second:
        return ComputedMove(
            **shared, map_up=map_up, map_down=map_down, expression_up=first, expression_down=second
        )
    return Move(**shared, map_up=map_up, map_down=map_down)


def _mapping(values: Mapping[Any, Any], shared: dict[str, Any]) -> Rule:
    try:
        pairs = checked_clone(list(values.items()))
    except (ValueError, AttributeError):
        raise RegistryError("values must map JSON values to JSON values", caller()) from None
    return MapValues(
        **shared,
        low_values=tuple(old for old, _ in pairs),
        high_values=tuple(new for _, new in pairs),
        map_up=_lookup(pairs),
        map_down=_lookup([[new, old] for old, new in reversed(pairs)]),
    )
