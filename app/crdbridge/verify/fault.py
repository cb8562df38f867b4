"""Something wrong that one object showed. All the faults of one cause become one finding."""

from dataclasses import dataclass, field

from crdbridge.catalogue import Id
from crdbridge_converters.errors import Origin


@dataclass(frozen=True)
class Fault:
    """Equal to another of the same cause, whatever object showed it."""

    id: Id
    version: str
    path: str | None
    cause: str = ""
    """What tells faults at one path apart: a converter's line, a keyword or a step."""
    message: str = field(default="", compare=False)
    origin: Origin | None = field(default=None, compare=False)
    """The line that raised, if one did."""
    ends: tuple[str, str] | None = field(default=None, compare=False)
    """The source and the target of the conversion that showed it. `version` is one of them."""
