"""What every rule has."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Final, NamedTuple, dataclass_transform

from crdbridge_converters.errors import Origin
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Repeat, Where
from crdbridge_converters.values import Object

_PATHS = tuple[Path, ...]
_BOOLEAN = frozenset({"boolean"})

Action = Callable[[Object], bool]
"""Changes an object in place, and tells whether the rule's reverse is sure to undo that.

Carry skips converting back if every action is sure.
"""
UNSURE: Final = False


class Way(NamedTuple):
    """One direction of a step, as a rule sees it."""

    up: bool
    """From the step's first version to its second."""
    source: str
    target: str
    reads: Mapping[Path, Schema] = MappingProxyType({})
    """The known schemas of the rule's inputs, once it is being bound or checked."""
    writes: Mapping[Path, Schema] = MappingProxyType({})
    """Likewise of its outputs, which are its reverse's inputs."""
    variables: Mapping[str, Schema] = MappingProxyType({})
    """Likewise of the variables of its CEL."""

    @property
    def back(self) -> "Way":
        return Way(not self.up, self.target, self.source, self.writes, self.reads)


Condition = Mapping[str, Expression]
"""By direction: `up`, `down` or both."""


class Input(NamedTuple):
    """A path that a rule reads, with values that it treats in a way of their own, for `verify` to try."""

    path: Path
    examples: tuple[Any, ...] = ()


class Identity(NamedTuple):
    """What tells a list's items apart. With neither fields nor position, it is their content."""

    fields: tuple[str, ...] = ()
    by_position: bool = False
    is_stated: bool = False
    """A rule says so outright, which outranks the schemas."""


def caller(skip: int = 0) -> Origin:
    """The nearest line that is not the engine's, past `skip` frames."""
    frame = sys._getframe(1 + skip)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("crdbridge_converters."):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


@dataclass_transform(frozen_default=True, eq_default=False, kw_only_default=True)
@dataclass(frozen=True, eq=False, kw_only=True)
class Rule:
    """Immutable, since steps and resources may share one. What depends on a schema belongs in its action."""

    origin: Origin = field(default_factory=caller)
    version: str | None = None
    """The version that the rule names, if it names one."""
    inherited_annotation: str | None = None
    """Another webhook's annotation that the rule reads, if it reads one."""

    when: tuple[Condition, ...] = ()
    """All must hold."""

    fits_both_versions: ClassVar[bool] = True
    """False if its paths need exist in one direction only."""
    changes_values: ClassVar[bool] = True
    """False if it does no more to an object than remove its exclusive fields."""

    def __init_subclass__(cls) -> None:
        """Each kind of rule is a dataclass like this one."""
        dataclass(frozen=True, eq=False, kw_only=True)(cls)

    @cached_property
    def is_unconditional(self) -> bool:
        """Does it treat everything at its paths alike?"""
        return not self.when and not any(isinstance(part, Where) for path in self.paths() for part in path)

    def paths(self) -> list[Path]:
        """All that it names: each of its fields that is declared as a Path, or as a tuple of them."""
        single = [getattr(self, name) for name in self._fields_of_type(Path)]
        return single + [path for name in self._fields_of_type(_PATHS) for path in getattr(self, name)]

    def under(self, prefix: Path) -> "Rule":
        """The same rule, further down."""
        moved: dict[str, Any] = {name: prefix + getattr(self, name) for name in self._fields_of_type(Path)}
        for name in self._fields_of_type(_PATHS):
            moved[name] = tuple(prefix + path for path in getattr(self, name))
        return replace(self, **moved)

    def _fields_of_type(self, wanted: object) -> list[str]:
        return [each.name for each in fields(self) if each.type == wanted]

    def exclusive_fields(self) -> list[Path]:
        """Those that only `version` has."""
        return []

    def filled_fields(self) -> dict[Path, Callable[[Any], bool]]:
        """Those that it gives a value for `version`, each with a test of whether a value may be that."""
        return {}

    def expanded(self) -> list["Rule"]:
        """The rules that a step runs in its place."""
        return [self]

    def expressions(self, way: Way) -> list[Expression]:
        """Those that it evaluates in this direction."""
        own = self.own_expression(way)
        return [*self._conditions(way), own] if own else self._conditions(way)

    def own_expression(self, way: Way) -> Expression | None:
        """The one that computes what it writes."""
        return None

    def variables(self, way: Way) -> dict[str, Path]:
        """The paths of `self`, `item` and `object` in its expressions, before it runs."""
        paths, inputs = self.paths(), self.inputs(way)
        if not paths:
            return {"object": ()}
        return {"object": (), "item": scope_of(*paths), "self": inputs[0].path if inputs else paths[0]}

    def check(self, way: Way) -> None:
        """At start, against the file's schemas. Raises RegistryError."""
        own = next(iter(way.reads.values())) if len(way.reads) == 1 else None
        for condition in self._conditions(way):
            condition.check(own, Schema({"type": "boolean"}))

    def applies(self, way: Way, variables: Object) -> bool:
        """Do its conditions hold? Raises ConversionError."""
        return all(each.evaluate(variables, _BOOLEAN) is True for each in self._conditions(way))

    def _conditions(self, way: Way) -> list[Expression]:
        direction = "up" if way.up else "down"
        return [when[direction] for when in self.when if direction in when]

    @property
    def provable(self) -> bool:
        """May carry rely on what its actions tell?"""
        return not self.changes_values

    def action(self, way: Way) -> Action | None:
        """What to do to an object, if anything."""
        return None

    def inputs(self, way: Way) -> list[Input]:
        """What it reads."""
        return []

    def reshape(self, shape: Shape, way: Way) -> None:
        """Check the paths that it reads, and leave the shape that it writes."""

    def schemas_read(self, shape: Shape, way: Way) -> dict[Path, Schema]:
        """What becomes `reads` of its way, and `writes` of its reverse. Raises UnknownPath."""
        return {path: shape.find(path).schema for path, _ in self.inputs(way)}

    def identity(self, path: Path, up: bool) -> Identity | None:
        """What it knows of the items of the list that is at `path` before this rule."""
        return None

    def follow(self, path: Path, up: bool) -> Path:
        """Where a path is after this rule."""
        return path


def scope_of(*paths: Path) -> Path:
    """The first path's. A pick that the others lack is not a part of it."""
    first = paths[0]
    for length in range(len(first), 0, -1):
        last = first[length - 1]
        is_shared_pick = isinstance(last, Where) and agree(paths, length)
        if isinstance(last, Every | Repeat) or is_shared_pick:
            return first[:length]
    return ()


def agree(paths: tuple[Path, ...], length: int) -> bool:
    """Do they start alike? Repeats may differ, since a rule can rename what repeats."""
    starts = {tuple(Repeat if isinstance(part, Repeat) else part for part in path[:length]) for path in paths}
    return len(starts) == 1
