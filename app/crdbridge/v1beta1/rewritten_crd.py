"""A rewritten CRD, with what its author should know and where its parts went."""

from dataclasses import dataclass, field

from crdbridge_converters.schema.paths import Path, Segment, render
from crdbridge_converters.values import Object, Place


@dataclass
class Rewrite:
    value: Object
    notes: dict[str, Place] = field(default_factory=dict)
    """Each change of meaning, with its place in the source."""
    moves: dict[Place, Place] = field(default_factory=dict)
    """Where each moved part came from, so that its comments follow."""


@dataclass(frozen=True)
class Spot:
    """A schema node: its place in the CRD, and the path that it describes in objects."""

    rewrite: Rewrite
    place: Place
    path: Path = ()

    def down(self, *keys: str | int, segment: Segment | None = None) -> "Spot":
        return Spot(
            self.rewrite, (*self.place, *keys), self.path if segment is None else (*self.path, segment)
        )

    def note(self, message: str, *keys: str) -> None:
        self.rewrite.notes.setdefault(f"{render(self.path) or '(root)'}: {message}", (*self.place, *keys))
