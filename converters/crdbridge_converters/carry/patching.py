"""Writing entries into an object, once it is known where they belong."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

from crdbridge_converters.carry.entry import Entry, digest
from crdbridge_converters.values import Object, Place, canonical, clone, dig


@dataclass(frozen=True, eq=False)
class Patch:
    entry: Entry
    place: Place
    """As much of the entry's path as exists, with indexes for selectors."""
    present: tuple[str, ...] = ()
    """For an order: the digests of the list's selectors."""

    @property
    def exists(self) -> bool:
        return len(self.place) == len(self.entry.path)

    @cached_property
    def target(self) -> Place:
        """The whole of its place. An item that it would make has the index -1."""
        rest = self.entry.path[len(self.place) :]
        return (*self.place, *(step if isinstance(step, str) else -1 for step in rest))

    @cached_property
    def rank(self) -> tuple[bytes, ...]:
        """Patches are written in this order, so that missing items are made in that of their selectors."""
        return tuple(canonical(step) for step in self.entry.path[len(self.place) :])


def patched(obj: Object, patches: list[Patch]) -> Object:
    """Write the patches, in place. One that no longer fits, since another changed its parent, is skipped."""
    made: dict[int, dict[str, int]] = {}
    sets = [patch for patch in patches if patch.entry.op == "set"]
    for patch in sorted(sets, key=attrgetter("rank")):
        _set(obj, patch, made)
    if len(sets) == len(patches):
        return obj
    # Indexes hold only until a list changes, so the lists are found first and changed last.
    layouts: dict[int, tuple[list[Any], list[int]]] = {}
    removed: set[tuple[int, object]] = set()
    for patch in sorted(patches, key=lambda patch: patch.entry.op != "order"):
        if patch.entry.op == "order" and type(items := _reach(obj, patch, made)) is list:
            names = dict(enumerate(patch.present)) | {
                at: name for name, at in made.get(id(items), {}).items()
            }
            layouts[id(items)] = (items, _ordered(len(items), names, patch.entry.value))
        elif patch.entry.op == "unset" and isinstance(patch.place[-1], str):
            _unset(obj, patch.place, patch.entry.parent)
        elif patch.entry.op == "unset" and type(items := dig(obj, *patch.place[:-1])) is list:
            if id(items) not in layouts:
                layouts[id(items)] = (items, list(range(len(items))))
            removed.add((id(items), patch.place[-1]))
    for items, layout in layouts.values():
        items[:] = [items[at] for at in layout if (id(items), at) not in removed]
    return obj


def takes(node: Any, step: object) -> bool:
    return type(node) is (dict if isinstance(step, str) else list)


def _set(obj: Object, patch: Patch, made: dict[int, dict[str, int]]) -> None:
    steps: list[Any] = [*patch.place, *patch.entry.path[len(patch.place) :]]
    node: Any = obj
    for at, step in enumerate(steps):
        if not takes(node, step):
            return
        if isinstance(step, dict | list):
            appended = made.setdefault(id(node), {})
            if (name := digest(step, 8)) not in appended:
                appended[name] = len(node)
                node.append(
                    {k: v for k, v in clone(step).items() if v is not None} if type(step) is dict else None
                )
            step = appended[name]
        elif isinstance(step, int) and step >= len(node):
            return
        current, value = dig(node, step), patch.entry.value
        if at + 1 < len(steps):
            if current is None:
                node[step] = {} if isinstance(steps[at + 1], str) else []
            node = node[step]
        elif not (value in ({}, []) and type(current) is type(value)):
            node[step] = clone(value)


def _reach(obj: Object, patch: Patch, made: dict[int, dict[str, int]]) -> Any:
    node = dig(obj, *patch.place)
    for step in patch.entry.path[len(patch.place) :]:
        found = step if isinstance(step, str) else made.get(id(node), {}).get(digest(step, 8))
        node = None if found is None else dig(node, found)
    return node


def _ordered(length: int, names: dict[int, str], wanted: list[str]) -> list[int]:
    """The items that the order knows trade places. Others stay where they are."""
    rank = {name: position for position, name in enumerate(wanted)}
    known = {at: rank[name] for at, name in names.items() if name in rank and at < length}
    moved = iter(sorted(known, key=known.__getitem__))
    return [next(moved) if at in known else at for at in range(length)]


def _unset(obj: Object, place: Place, parent: int) -> None:
    holder = dig(obj, *place[:-1])
    if type(holder) is dict and not (type(holder.get(place[-1])) is dict and holder[place[-1]]):
        holder.pop(place[-1], None)
        if not holder and len(place) - 1 > parent:
            _unset(obj, place[:-1], parent)
