"""Running a step that has `inherit` rules.

The other webhook's annotation is taken off before the step, so carry never sees it as something lost.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from crdbridge_converters.direction import Direction
from crdbridge_converters.rules.declaration import Inherit
from crdbridge_converters.schema.node import ANYTHING
from crdbridge_converters.schema.paths import Every, Path, Repeat
from crdbridge_converters.schema.pruning import as_decoded, prune
from crdbridge_converters.schema.validation import accepts
from crdbridge_converters.values import Object, canonical, decode, too_deep


def run_inheriting(
    direction: Direction, obj: Object, step: Callable[[Object], Object], notes: list[str], *, outdated: bool
) -> Object:
    """`outdated` says that carry has values for the target, which crdbridge wrote after the other webhook.

    Leaving the rule's version, the annotation is only removed. The object has the real fields there, and
    the annotation would bring back any that was removed since.
    """
    texts = _take_annotations(direction, obj["metadata"])
    converted = step(obj)
    # A function or a forged carry annotation may have written it again.
    _take_annotations(direction, converted["metadata"])
    for rule in direction.inherits:
        if rule.version != direction.target or rule.inherited_annotation not in texts:
            continue
        kept = None if outdated else _read(texts[rule.inherited_annotation])
        if kept is None:
            notes.append("ignored")
            continue
        for path in _paths(rule, direction):
            _Filler(direction, rule, converted, notes).fill(converted, kept, path, ())
    return converted


def _take_annotations(direction: Direction, metadata: Object) -> dict[str, Any]:
    annotations = metadata.get("annotations")
    if type(annotations) is not dict:
        return {}
    keys = {rule.inherited_annotation for rule in direction.inherits}
    taken = {key: annotations.pop(key) for key in keys if key in annotations}
    if taken and not annotations:
        del metadata["annotations"]
    return taken


def _read(text: Any) -> Object | None:
    try:
        kept = decode(text)
    except (msgspec.DecodeError, RecursionError, TypeError, UnicodeError):
        return None
    if type(kept) is not dict or too_deep(kept):
        return None
    return {name: value for name, value in kept.items() if name not in ("apiVersion", "kind", "metadata")}


def _paths(rule: Inherit, direction: Direction) -> list[Path]:
    if rule.inherited_paths:
        return list(rule.inherited_paths)
    # Parents first, since a parent that a child's path has made would no longer be absent.
    return sorted(direction.back.exclusive, key=len)


class _Filler:
    """Walks the converted object and the kept one together. `at` is the path walked so far."""

    def __init__(self, direction: Direction, rule: Inherit, converted: Object, notes: list[str]) -> None:
        self._direction, self._rule, self._notes = direction, rule, notes
        self._variables: Object = {"object": converted}

    def fill(self, node: Any, kept: Any, rest: Path, at: Path) -> None:
        segment, below = rest[0], rest[1:]
        if isinstance(segment, Repeat):
            self.fill(node, kept, below, at)
            self.fill(node, kept, (*segment.body, *rest), at)
        elif segment is Every.ITEM:
            if type(node) is list and type(kept) is list:
                for item, kept_item in self._paired(node, kept, at):
                    self._variables["item"] = item
                    self.fill(item, kept_item, below, (*at, segment))
        elif type(node) is dict and type(kept) is dict:
            if isinstance(segment, str):
                self._fill_field(node, kept, segment, below, at)
            elif below:
                for name in node.keys() & kept.keys():
                    self._variables["item"] = node[name]
                    self.fill(node[name], kept[name], below, (*at, name))

    def _fill_field(self, node: Object, kept: Object, name: str, below: Path, at: Path) -> None:
        value, path = kept.get(name), (*at, name)
        if value is None:
            return
        if not below:
            if name not in node:
                self._set(node, name, value, path)
        elif name in node:
            self.fill(node[name], value, below, path)
        elif not self._direction.back.has_place_for(path):
            # Had the source a place for this parent, its absence would be an edit, or a partial object.
            parent: Object = {}
            self.fill(parent, value, below, path)
            if parent:
                node[name] = parent

    def _set(self, node: Object, name: str, value: Any, path: Path) -> None:
        """Anyone who can write an annotation can forge it, and the apiserver validates no conversion."""
        for schemas in self._direction.schemas.each:
            if schema := schemas[self._direction.target].at(path):
                copy = as_decoded(schema, value)
                prune(schema, copy)
                if accepts(schema, copy):
                    if self._rule.applies(self._direction.way, self._variables | {"self": copy}):
                        node[name] = copy
                    return
        self._notes.append("ignored")

    def _paired(self, items: list[Any], kept: list[Any], at: Path) -> Iterator[tuple[Any, Any]]:
        """By key, and in order among items with equal keys. So a list with no key goes by position."""
        objects = [item for item in items if type(item) is dict]
        # A key that only the target has is one of the fields to fill, and cannot name an item.
        keys = [key for key in self._direction.back.list_keys(at) if any(key in item for item in objects)]
        defaults = {
            key: (self._direction.target_schema.at((*at, Every.ITEM, key)) or ANYTHING).raw.get("default")
            for key in keys
        }

        def identity(item: Any) -> bytes:
            fields = item if type(item) is dict else {}
            return canonical([fields.get(key, default) for key, default in defaults.items()])

        waiting: defaultdict[bytes, deque[Any]] = defaultdict(deque)
        for kept_item in kept:
            waiting[identity(kept_item)].append(kept_item)
        for item in items:
            if candidates := waiting[identity(item)]:
                yield item, candidates.popleft()
