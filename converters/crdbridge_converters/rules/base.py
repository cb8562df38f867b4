"""What every rule has."""

import enum
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Final, NamedTuple

from crdbridge_converters.errors import Origin, RegistryError
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, Repeat, Where, parse, render
from crdbridge_converters.values import Object


class Outcome(enum.Enum):
    """What an action knows of the way back. Carry skips converting back if every action is REVERSIBLE."""

    REVERSIBLE = "the rule's reverse is sure to undo this"
    UNSURE = "it may not"


# Actions run once a field, and a global is read faster than an enum's member.
REVERSIBLE: Final = Outcome.REVERSIBLE
UNSURE: Final = Outcome.UNSURE

_BOOLEAN = frozenset({"boolean"})

Action = Callable[[Object], Outcome]
"""Changes an object in place."""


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

    @property
    def back(self) -> "Way":
        return Way(not self.up, self.target, self.source, self.writes, self.reads)


When = str | Mapping[str, str] | None
"""A condition in CEL, or one for each of `up` and `down`."""


class Condition(NamedTuple):
    up: Expression | None
    down: Expression | None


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

    @cached_property
    def is_unconditional(self) -> bool:
        """Does it treat everything at its paths alike?"""
        return not self.when and not any(isinstance(part, Where) for path in self.paths() for part in path)

    def paths(self) -> list[Path]:
        """All that it names: each of its fields that is declared as a Path, or as a tuple of them."""
        found = [getattr(self, name) for name in self._fields_of_type(Path)]
        return found + [
            path for name in self._fields_of_type(tuple[Path, ...]) for path in getattr(self, name)
        ]

    def under(self, prefix: Path) -> "Rule":
        """The same rule, further down."""
        moved: dict[str, Any] = {name: prefix + getattr(self, name) for name in self._fields_of_type(Path)}
        for name in self._fields_of_type(tuple[Path, ...]):
            moved[name] = tuple(prefix + path for path in getattr(self, name))
        return replace(self, **moved)

    def _fields_of_type(self, wanted: object) -> list[str]:
        return [each.name for each in fields(self) if each.type == wanted]

    def declared_fields(self) -> list[Path]:
        """Those of `version` about which it states a fact. It writes no other field's value to them."""
        return []

    def exclusive_fields(self) -> list[Path]:
        """Those that only `version` has."""
        return []

    def uncarried_fields(self) -> list[Path]:
        """Those of the exclusive fields that carry lets go."""
        return []

    def filled_fields(self) -> dict[Path, Callable[[Any], bool]]:
        """Those that it gives a value for `version`, each with a test of whether a value may be that."""
        return {}

    def changes_values(self) -> bool:
        """False if it does no more to an object than remove its exclusive fields."""
        return True

    def expanded(self) -> list["Rule"]:
        """The rules that a step runs in its place."""
        return [self]

    def expressions(self, way: Way) -> list[Expression]:
        """Those that it evaluates in this direction."""
        return self._conditions(way)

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
        return [each for when in self.when if (each := when.up if way.up else when.down)]

    @property
    def provable(self) -> bool:
        """May carry rely on its actions' outcomes?"""
        return False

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


def conditions(when: When) -> tuple[Condition, ...]:
    """Raises RegistryError, at the user's line."""
    if when is None:
        return ()
    if not isinstance(when, Mapping):
        expression = Expression(when, caller())
        return (Condition(expression, expression),)
    if not when or not set(when) <= {"up", "down"}:
        raise RegistryError("when is a CEL expression, or a mapping with one for up or down", caller())
    up, down = (Expression(when[way], caller()) if way in when else None for way in ("up", "down"))
    return (Condition(up, down),)


def parse_path(text: str) -> Path:
    """Raises RegistryError, at the user's line."""
    try:
        return parse(text)
    except ValueError as error:
        raise RegistryError(str(error), caller()) from None


def scope_of(*paths: Path) -> Path:
    """The first path's. A pick that the others lack is not a part of it."""
    first = paths[0]
    for length in range(len(first), 0, -1):
        last = first[length - 1]
        is_shared = all(path[length - 1 : length] == (last,) for path in paths)
        if isinstance(last, Every | Repeat) or (
            isinstance(last, Where) and is_shared and _agree(paths, length)
        ):
            return first[:length]
    return ()


def _agree(paths: tuple[Path, ...], length: int) -> bool:
    """Repeats may differ, since a rule can rename what repeats."""
    return (
        len({tuple(Repeat if isinstance(part, Repeat) else part for part in path[:length]) for path in paths})
        == 1
    )


def check_same_scope(*paths: Path) -> None:
    """Raises RegistryError, at the user's line."""
    length = len(scope_of(*paths))
    deeper = any(isinstance(part, Every | Repeat) for path in paths for part in path[length:])
    if deeper or not _agree(paths, length) or any(isinstance(path[-1], Repeat) for path in paths):
        raise RegistryError(
            f"{' and '.join(map(render, paths))} must be fields of the same items: move the list or map "
            "in one rule, and the fields of its items in another",
            caller(),
        )


def check_may_change(rule: Rule) -> None:
    """Not before its step has it, since `under` may yet put its paths further down."""
    for path in rule.paths():
        fixed_metadata = path[0] == "metadata" and path[1:2] not in (("labels",), ("annotations",))
        if fixed_metadata or path[0] in ("apiVersion", "kind"):
            reason = (
                f"{render(path)}: of apiVersion, kind and metadata, only labels and annotations may change"
            )
            raise RegistryError(reason, rule.origin)
