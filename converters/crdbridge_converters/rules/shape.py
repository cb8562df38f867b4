"""A schema as the rules so far have left it, against which the next rule's paths are checked."""

import difflib
from functools import cached_property

from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Every, Path, Repeat, Segment, Where, render, without_picks
from crdbridge_converters.values import Object


class UnknownPath(Exception):
    def __init__(self, path: Path, nearest: Path, close: bool) -> None:
        super().__init__(render(path))
        self.hint = f"; the nearest is {render(nearest)}" if nearest else ""
        """For the end of a message."""
        self.close = close


class Shape:
    def __init__(self, schema: Schema = ANYTHING, children: dict[Segment, "Shape"] | None = None) -> None:
        self.schema = schema
        if children is not None:
            self.children = children
        self.keeps = False
        """Set for a rule that may pass a field over, which later rules must then still find."""
        self.is_emptied = False
        """The rules have taken all of its fields, so another value may have its place."""

    @classmethod
    def list_of(cls, item: "Shape") -> "Shape":
        return cls(Schema({"type": "array", "items": item.schema.raw}), {Every.ITEM: item})

    @classmethod
    def map_of(cls, value: "Shape") -> "Shape":
        return cls(Schema({"type": "object", "additionalProperties": value.schema.raw}), {Every.VALUE: value})

    @cached_property
    def children(self) -> dict[Segment, "Shape"]:
        return {segment: Shape(child) for segment, child in self.schema.children.items()}

    def as_schema(self) -> Schema:
        """With each field where the rules so far have put it."""
        if "children" not in vars(self):
            return self.schema
        raw: Object = self.schema.raw | {"properties": {}}
        for segment, child in self.children.items():
            if isinstance(segment, str):
                raw["properties"][segment] = child.as_schema().raw
            else:
                raw["items" if segment is Every.ITEM else "additionalProperties"] = child.as_schema().raw
        return Schema(raw)

    def _below(self, path: Path) -> list["Shape"]:
        """A repeat is followed zero times, but its body must exist."""
        found = [self]
        for segment in path:
            if isinstance(segment, Repeat):
                found = [shape for shape in found if shape._below(segment.body)]
            else:
                found = [child for shape in found for child in shape._step(segment)]
        return found

    def _step(self, segment: Segment) -> list["Shape"]:
        if segment in self.children:
            return [self.children[segment]]
        if isinstance(segment, str) and Every.VALUE in self.children:
            return [self.children[Every.VALUE]]
        if segment is Every.VALUE and self.children and Every.ITEM not in self.children:
            return list(self.children.values())
        return [Shape()] if self.schema.open else []

    def find(self, path: Path) -> "Shape":
        for at, segment in enumerate(path):
            if isinstance(segment, Where):
                self.find((*path[:at], Every.ITEM, segment.field))
        path = without_picks(path)
        if found := self._below(path):
            return found[0]
        nearest = self._nearest(path)
        close = difflib.SequenceMatcher(None, render(path[-2:]), render(nearest[-2:])).ratio() >= 0.85
        raise UnknownPath(path, nearest, close)

    def _nearest(self, path: Path) -> Path:
        """The path with each segment that does not exist replaced by its likeliest sibling."""
        mended: Path = ()
        for segment in path:
            parent = self._below(mended)[0]
            if isinstance(segment, Repeat):
                segment = Repeat(parent._nearest(segment.body))
            elif not parent._step(segment):
                if Every.ITEM in parent.children:
                    mended, parent = (*mended, Every.ITEM), parent.children[Every.ITEM]
                names = [name for name in parent.children if isinstance(name, str)]
                if not names:
                    break
                if not isinstance(segment, str):
                    continue
                segment = difflib.get_close_matches(segment, names, 1, 0)[0]
            mended = (*mended, segment)
        return mended

    def take(self, path: Path) -> "Shape":
        found = self.find(path)
        if not self.keeps:
            for parent in self._below(path[:-1]):
                parent.children.pop(path[-1], None)
            for length in range(len(path) - 1, 0, -1):
                for parent in self._below(path[:length]):
                    has_none_left = all(each.is_emptied for each in parent.children.values())
                    parent.is_emptied = has_none_left and not parent.schema.open
        return found

    def put(self, path: Path, shape: "Shape") -> None:
        for at, segment in enumerate(path):
            if isinstance(segment, Where):
                self.put((*without_picks(path[:at]), Every.ITEM, segment.field), Shape())
        node, path = self, without_picks(path)
        for segment in path[:-1]:
            if not isinstance(segment, Repeat):
                below = node._step(segment) or [Shape(Schema({}))]
                node = node.children.setdefault(segment, below[0])
                node.is_emptied = False
        if isinstance(path[-1], Repeat):
            return
        occupant = node.children.get(path[-1])
        if occupant is None or occupant.is_emptied:
            node.children[path[-1]] = shape
        elif occupant.schema.type == shape.schema.type == "object":
            # An object may have the one or the other there, so later rules may name the fields of both.
            occupant.children = shape.children | occupant.children
