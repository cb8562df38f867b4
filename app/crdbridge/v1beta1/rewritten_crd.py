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
class SchemaLocation:
    """A schema node: its place in the CRD, and the path that it describes in objects."""

    rewrite: Rewrite
    place: Place
    path: Path = ()

    def child(self, *keys: str | int, segment: Segment | None = None) -> "SchemaLocation":
        """`keys` lead to it in the CRD. A junctor's branch has no `segment`: it describes the same path."""
        path = self.path if segment is None else (*self.path, segment)
        return SchemaLocation(self.rewrite, (*self.place, *keys), path)

    def note(self, message: str, *keys: str) -> None:
        """Tell the CRD's author of a change of meaning at this node, or at its keyword `keys`."""
        self.rewrite.notes.setdefault(f"{render(self.path) or '(root)'}: {message}", (*self.place, *keys))
