"""What every rule has, and the field operations that rules share."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from crdbridge_converters.errors import ConversionError, Origin, RegistryError
from crdbridge_converters.rules.shape import Shape
from crdbridge_converters.schema.paths import Every, Path, Repeat, parse, place_of, render, select
from crdbridge_converters.values import Object, show

Fields = tuple[str, ...]
Action = Callable[[Object], bool | None]
"""Changes an object in place. That of a `provable` rule returns True if the way back may not undo it."""
SCALARS = frozenset((str, int, float, bool))
ABSENT: Any = object()
_BOX = "\0item"


def caller(skip: int = 0) -> Origin:
    """The nearest line that is not the engine's, past `skip` frames."""
    frame = sys._getframe(1 + skip)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("crdbridge_converters."):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


class Rule(ABC):
    """`up` is the direction from the step's first version to its second; `source` is the version left."""

    version: str | None = None
    provable = False

    def __init__(self) -> None:
        self.origin = caller()

    @abstractmethod
    def action(self, up: bool, source: str) -> Action | None:
        """What to do to an object in this direction, if anything."""

    @abstractmethod
    def reshape(self, shape: Shape, up: bool, source: str) -> None:
        """Check the paths that this direction reads, and leave the shape that it writes."""

    def follow(self, path: Path, up: bool) -> Path:
        """Where a path is after this rule."""
        return path

    def parse(self, text: str) -> Path:
        try:
            path = parse(text)
        except ValueError as error:
            raise RegistryError(str(error), self.origin) from None
        if path[0] in ("apiVersion", "kind") or (
            path[0] == "metadata" and path[1:2] not in (("labels",), ("annotations",))
        ):
            reason = (
                f"{render(path)}: of apiVersion, kind and metadata, only labels and annotations may change"
            )
            raise RegistryError(reason, self.origin)
        return path

    def scoped(self, *paths: Path) -> tuple[Path, list[Fields]]:
        """Split paths into the part that they repeat over, which they must share, and the fields under it."""
        cuts = [
            max((i + 1 for i, part in enumerate(path) if not isinstance(part, str)), default=0)
            for path in paths
        ]
        scopes = {
            tuple(isinstance(part, Repeat) or part for part in p[:cut])
            for p, cut in zip(paths, cuts, strict=True)
        }
        if len(scopes) > 1 or any(isinstance(path[-1], Repeat) for path in paths):
            raise RegistryError(
                f"{' and '.join(map(render, paths))} must be fields of the same items: move the list or map "
                "in one rule, and the fields of its items in another",
                self.origin,
            )
        fields = [tuple(str(part) for part in path[cuts[0] :]) for path in paths]
        return paths[0][: cuts[0]], fields if all(fields) else [(_BOX, *names) for names in fields]

    def over(self, scope: Path, fields: Fields, change: Action) -> Action:
        """Run `change` on each dict at `scope`. An error is placed at `fields`."""
        boxed = fields[0] == _BOX
        # Innermost first, since a value function's result is a copy that later changes would miss.
        order = -1 if any(isinstance(part, Repeat) for part in scope) else 1

        def run(obj: Object) -> bool | None:
            node, doubt = None, boxed
            try:
                if not scope:
                    return change(obj)
                if boxed:
                    for node in select(obj, scope[:-1])[::order]:
                        _change_items(node, scope[-1] is Every.ITEM, change)
                else:
                    for node in select(obj, scope)[::order]:
                        if type(node) is dict and change(node):
                            doubt = True
            except ConversionError as error:
                below = (scope[-1], *fields[1:]) if boxed else fields
                error.path = error.path or render((*(place_of(obj, node) if scope else ()), *below))
                error.origin = error.origin or self.origin
                raise
            return doubt

        return run


def _change_items(container: Any, is_list: bool, change: Action) -> None:
    """Items are not fields, so each is lent a dict to be a field of."""
    if type(container) is (list if is_list else dict):
        for key in range(len(container)) if is_list else container:
            box = {_BOX: container[key]}
            change(box)
            container[key] = box.get(_BOX)


def holder(node: Any, fields: Fields) -> Object | None:
    """The dict that holds, or would hold, the last field."""
    for name in fields[:-1]:
        node = node.get(name)
        if type(node) is not dict:
            return None
    return node  # type: ignore[no-any-return]


def take(node: Object, fields: Fields) -> Any:
    """Remove a field, and the parents that this empties."""
    parent = holder(node, fields)
    if parent is None or fields[-1] not in parent:
        return ABSENT
    value = parent.pop(fields[-1])
    if not parent and len(fields) > 1:
        take(node, fields[:-1])
    return value


def put(node: Object, fields: Fields, value: Any, *, keep: bool = False) -> None:
    """Set a field, and make its parents. An occupied one is an error, or is kept."""
    for name in fields[:-1]:
        child = node.get(name)
        if child is None:
            child = node[name] = {}
        elif type(child) is not dict:
            raise ConversionError(f"cannot be moved under {show(name)}, which is not an object")
        node = child
    if node.get(fields[-1]) is None:
        node[fields[-1]] = value
    elif not keep:
        raise ConversionError(
            f"cannot be moved to {render(f for f in fields if f != _BOX)}, which is already set"
        )
