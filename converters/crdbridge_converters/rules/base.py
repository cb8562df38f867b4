"""What every rule has."""

import enum
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Final, NamedTuple

from crdbridge_converters.errors import Origin, RegistryError
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path, Where, parse, render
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
    """The version that is left."""
    reads: Mapping[Path, Schema] = MappingProxyType({})
    """The known schemas of the rule's inputs, once it is being bound or checked."""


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


def caller(skip: int = 0) -> Origin:
    """The nearest line that is not the engine's, past `skip` frames."""
    frame = sys._getframe(1 + skip)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("crdbridge_converters."):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule(ABC):
    """Immutable, since steps and resources may share one. What depends on a schema belongs in its action."""

    origin: Origin = field(default_factory=caller)
    version: str | None = None
    """The version that the rule names, if it names one."""
    inherited_annotation: str | None = None
    """Another webhook's annotation that the rule reads, if it reads one."""

    when: tuple[Condition, ...] = ()
    """All must hold."""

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

    def expanded(self) -> list["Rule"]:
        """The rules that a step runs in its place."""
        return [self]

    def expressions(self, way: Way) -> list[Expression]:
        """Those that it evaluates in this direction."""
        return self._conditions(way)

    def check(self, way: Way, outputs: Mapping[Path, Schema]) -> None:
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

    @abstractmethod
    def action(self, way: Way, outputs: Mapping[Path, Schema]) -> Action | None:
        """What to do to an object, if anything. `outputs` has the known schemas of its reverse's inputs."""

    @abstractmethod
    def inputs(self, way: Way) -> list[Input]:
        """What it reads."""

    @abstractmethod
    def reshape(self, shape: Shape, way: Way) -> None:
        """Check the paths that it reads, and leave the shape that it writes."""

    def schemas_read(self, shape: Shape, way: Way) -> dict[Path, Schema]:
        """What becomes `reads` of its way, and `outputs` of its reverse. Raises UnknownPath."""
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


def check_may_change(rule: Rule) -> None:
    """Not before its step has it, since `under` may yet put its paths further down."""
    for path in rule.paths():
        fixed_metadata = path[0] == "metadata" and path[1:2] not in (("labels",), ("annotations",))
        if fixed_metadata or path[0] in ("apiVersion", "kind"):
            reason = (
                f"{render(path)}: of apiVersion, kind and metadata, only labels and annotations may change"
            )
            raise RegistryError(reason, rule.origin)
