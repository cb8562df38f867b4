"""What carry would hide: a forgotten mapping, and values tied to list items that have no key."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from crdbridge.catalogue import Id
from crdbridge.verify.differing_fields import ABSENT
from crdbridge.verify.fault import Fault
from crdbridge.verify.ignored_edits import has_effect
from crdbridge.verify.rule_reads import reads_of_rules
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.direction import Direction
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import ANYTHING
from crdbridge_converters.schema.paths import Path, covered, render, walk, without_picks
from crdbridge_converters.values import Object, Place, canonical, clone, dig, same


class CarryChecks:
    """A function may map anything, so a path is mapped once a value is seen to return without carry."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._conditional = {
            direction: [
                without_picks(read.path)
                for each in reads_of_rules(pipeline.registry.steps[frozenset(ends)], direction.source)
                if not each.rule.is_unconditional
                for read in each.inputs
            ]
            for ends, direction in pipeline.directions.items()
        }
        self._mapped: dict[Direction, set[Path]] = defaultdict(set)
        self._first_returned: dict[tuple[Direction, Path], bytes] = {}
        self._suspects: dict[Fault, tuple[Direction, Path]] = {}

    def faults(self, direction: Direction, obj: Object, output: Object) -> Iterator[Fault]:
        """Those of `carried-only` are suspicions, for `confirm` to settle when every object has been seen."""
        entries = [entry for entry in entries_in(output) if entry.version == direction.source]
        self._learn(direction, obj, output, lossless=not entries)
        schema = direction.source_schema
        for entry in entries:
            if entry.in_keyless_list:
                cut = next(
                    i for i, step in enumerate(entry.path) if isinstance(step, list) and len(step) == 3
                )
                message = (
                    f"editing an item at {direction.target} drops what is carried in it, "
                    "since items have no key"
                )
                items = path_of(schema, entry.field[:cut])
                if not direction.list_keys(items):
                    yield Fault(Id.KEYLESS_CARRY, direction.source, render(items), message=message)
            path = path_of(schema, entry.field)
            node = schema.at(path)
            if entry.op != "set" or (node and node.children and not entry.value):
                continue
            if all(covered(without_picks(pattern), path) is None for pattern, _ in direction.declarations):
                message = (
                    f"nothing maps this field to {direction.target}, "
                    "so it survives there only in an annotation"
                )
                fault = Fault(Id.CARRIED_ONLY, direction.source, render(path), direction.target, message)
                self._suspects[fault] = (direction, path)
                yield fault

    def confirm(self, fault: Fault) -> Fault | None:
        """The fault at the outermost field that is lost whole, or None if the path has a mapping."""
        direction, path = self._suspects[fault]
        mapped = self._mapped[direction]
        if path in mapped or (direction.follow(path) != path and direction.has_place_for(path)):
            return None
        for length in range(1, len(path)):
            outer = path[:length]
            partly_declared = any(pattern[:length] == outer for pattern, _ in direction.declarations)
            opaque = direction.source_schema.at(path[: length + 1]) is ANYTHING
            if outer not in mapped and not partly_declared and (opaque or not direction.has_place_for(outer)):
                return replace(fault, path=render(outer))
        return replace(fault, path=render(path).removesuffix("[]").removesuffix(".*"))

    def _learn(self, direction: Direction, obj: Object, output: Object, lossless: bool) -> None:
        try:
            returned = obj if lossless else direction.back.run(direction.run(clone(obj)))
        except ConversionError:
            return
        mapped = self._mapped[direction]
        for place, value in walk(obj):
            if isinstance(value, dict | list) and value:
                continue
            path = path_of(direction.source_schema, place)
            if path in mapped or value is None:
                continue
            after = dig(returned, *place)
            kept = same(value, after) or same(value, dig(output, *place))
            if (
                kept
                or self._comes_back_varied(direction, path, after)
                or self._is_moved(direction, obj, place, path)
            ):
                mapped.update(path[:length] for length in range(len(path) + 1))

    def _is_moved(self, direction: Direction, obj: Object, place: Place, path: Path) -> bool:
        """By a rule with a condition, which `follow` ignores. If it is one-way, nothing comes back."""
        is_read = any(covered(pattern, path) is not None for pattern in self._conditional[direction])
        return is_read and has_effect(direction, obj, place, ABSENT)

    def _comes_back_varied(self, direction: Direction, path: Path, returned: object) -> bool:
        """A value that is always respelt still depends on what went in, as a constant does not."""
        if returned is None:
            return False
        first = self._first_returned.setdefault((direction, path), canonical(returned))
        return canonical(returned) != first
