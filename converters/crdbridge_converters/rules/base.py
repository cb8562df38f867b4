"""What every rule has."""

import enum
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from crdbridge_converters.errors import Origin, RegistryError
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Path, parse, render
from crdbridge_converters.values import Object


class Outcome(enum.Enum):
    """What an action knows of the way back. Carry skips converting back if every action is REVERSIBLE."""

    REVERSIBLE = "the rule's reverse is sure to undo this"
    UNSURE = "it may not"


# Actions run once a field, and a global is read faster than an enum's member.
REVERSIBLE: Final = Outcome.REVERSIBLE
UNSURE: Final = Outcome.UNSURE

Action = Callable[[Object], Outcome]
"""Changes an object in place."""


class Way(NamedTuple):
    """One direction of a step, as a rule sees it."""

    up: bool
    """From the step's first version to its second."""
    source: str
    """The version that is left."""


class Input(NamedTuple):
    """A path that a rule reads, with values that it treats in a way of their own, for `verify` to try."""

    path: Path
    examples: tuple[Any, ...] = ()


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

    def follow(self, path: Path, up: bool) -> Path:
        """Where a path is after this rule."""
        return path


def parse_path(text: str) -> Path:
    """A path that a rule may name. Raises RegistryError, at the user's line."""
    try:
        path = parse(text)
    except ValueError as error:
        raise RegistryError(str(error), caller()) from None
    fixed_metadata = path[0] == "metadata" and path[1:2] not in (("labels",), ("annotations",))
    if fixed_metadata or path[0] in ("apiVersion", "kind"):
        reason = f"{render(path)}: of apiVersion, kind and metadata, only labels and annotations may change"
        raise RegistryError(reason, caller())
    return path
