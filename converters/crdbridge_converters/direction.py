"""One step in one direction, ready to run."""

from functools import cached_property, lru_cache

from crdbridge_converters.calling import Function, guard
from crdbridge_converters.errors import ConversionError, ConverterBug
from crdbridge_converters.registry import Step
from crdbridge_converters.rules.base import Action, Fields, Rule
from crdbridge_converters.rules.declaring import Declaration, Key, Only
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, covered, generic, render
from crdbridge_converters.values import Object, clone, show


class Direction:
    back: "Direction"

    def __init__(self, step: Step, source: str, group: str, schemas: dict[str, Schema], live: bool) -> None:
        self.source, self.target = source, step.other(source)
        self.source_schema, self.target_schema = schemas[self.source], schemas[self.target]
        self._api_version = f"{group}/{self.target}"
        self._live = live
        self._up = source == step.low
        self._rules = step.rules_from(source)
        function = step.functions.get(source)
        self._function = guard(*function) if function else None
        self._unguarded = function[0] if function else None
        self._origin = function[1] if function else step.origin
        # Bounded, since paths through maps hold users' keys.
        self.has_place_for = lru_cache(1024)(self._has_place_for)
        self.list_keys = lru_cache(1024)(self._list_keys)
        self._provable = not step.functions and all(rule.provable for rule in self._rules)
        self.simple_fields: dict[Fields, Schema] = {}
        """The source's fields that an `only` rule removes, and that nothing else touches."""
        self._actions = [action for rule in self._rules if (action := self._action(rule))]
        self._changes = any(not isinstance(rule, Only) or rule.version == source for rule in self._rules)

    def _action(self, rule: Rule) -> Action | None:
        if (
            isinstance(rule, Only)
            and rule.version == self.source
            and (schema := self._simple_schema(rule.path))
        ):
            self.simple_fields[tuple(map(str, rule.path))] = schema
            return rule.remove_simple
        return rule.action(self._up, self.source)

    def _simple_schema(self, path: Path) -> Schema | None:
        plain = all(isinstance(step, str) for step in path) and path[0] != "metadata"
        moved = any(rule.follow(path, up) != path for rule in self._rules for up in (True, False))
        dropped = any(covered(each, path) for each in self.uncarried)
        return (
            self.source_schema.at(path)
            if plain and not (moved or dropped or self.has_place_for(path))
            else None
        )

    def run(self, obj: Object) -> Object:
        """Convert without carry. The argument is used up."""
        return self.attempt(obj)[0]

    def attempt(self, obj: Object) -> tuple[Object, bool]:
        """As `run`. True if the rules prove that the way back gives the object, less its simple fields."""
        proven = self._provable
        try:
            if self._function and not self._up:
                obj = self._function(obj)
            for action in self._actions:
                if action(obj):
                    proven = False
            obj.setdefault("metadata", {})
            if self._function and self._up:
                obj = self._function(obj)
            self._check_metadata(obj["metadata"])
        except ConversionError as error:
            error.versions = (self.source, self.target)
            raise
        obj["apiVersion"] = self._api_version
        for place, holder in self.target_schema.undeclared(obj):
            proven = False
            if self._live or self._came_declared(generic(place)):
                del holder[str(place[-1])]
        return obj, proven

    def run_unchecked(self, obj: Object) -> Object | None:
        """`run` with no checks and no pruning, for a result that is only compared. None if it fails."""
        try:
            if self._unguarded and not self._up:
                # A copy, since the function may have put its own constants there.
                obj = clone(_call(self._unguarded, obj)) if self._changes else _call(self._unguarded, obj)
            for action in self._actions if self._changes else ():
                action(obj)
            if self._unguarded and self._up:
                obj = _call(self._unguarded, obj)
            return obj | {"apiVersion": self._api_version}
        except (Exception, SystemExit):
            return None

    def _check_metadata(self, metadata: Object) -> None:
        for part in ("labels", "annotations"):
            entries = metadata.get(part) or {}
            for name, value in entries.items() if type(entries) is dict else ((None, None),):
                if type(value) is not str:
                    path = render(("metadata", part) if name is None else ("metadata", part, name))
                    bug = ConverterBug(f"{part} map strings to strings, so it cannot be {show(value)}", path)
                    bug.origin = self._origin
                    raise bug

    def _came_declared(self, path: Path) -> bool:
        """Did the source declare this field? If not, it is a stray to pass on, or a converter's slip."""
        origin = self.back.follow(path)
        if self.source_schema.at(origin):
            return True
        # A function may have moved the field's parent, which leaves only the name to go by.
        moved = self._function is not None and not self.source_schema.at(origin[:-1])
        return moved and path[-1] in self._source_names

    @cached_property
    def _source_names(self) -> set[object]:
        return {path[-1] for path, _ in self.source_schema.walk() if path}

    def follow(self, path: Path) -> Path:
        """Where the rules take a path of the source."""
        for rule in self._rules:
            path = rule.follow(path, self._up)
        return path

    def _traced(self, path: Path, rules_run: int) -> Path:
        """What a path, as it stands after some of the rules, was in the source."""
        for rule in reversed(self._rules[:rules_run]):
            path = rule.follow(path, not self._up)
        return path

    @cached_property
    def declarations(self) -> list[tuple[Path, Declaration]]:
        """The `only` and `fill` rules about the source, each with its path there."""
        return [
            (self._traced(rule.path, index), rule)
            for index, rule in enumerate(self._rules)
            if isinstance(rule, Declaration) and rule.version == self.source
        ]

    @cached_property
    def uncarried(self) -> list[Path]:
        return [path for path, rule in self.declarations if isinstance(rule, Only) and not rule.carry]

    def _has_place_for(self, path: Path) -> bool:
        """Does the target declare a source path, where the rules take it?"""
        return self.target_schema.at(self.follow(path)) is not None

    def _list_keys(self, path: Path) -> tuple[str, ...]:
        """What identifies the items of a source list: a `key` rule, or either version's schema."""
        here = self.source_schema.at(path)
        moved = path
        for index, rule in enumerate(self._rules):
            if isinstance(rule, Key) and covered(rule.path, moved) == len(moved):
                return self._traced_keys(moved, rule.fields, index)
            moved = rule.follow(moved, self._up)
        if here and here.list_keys:
            return here.list_keys
        there = self.target_schema.at(moved)
        return self._traced_keys(moved, there.list_keys, len(self._rules)) if there else ()

    def _traced_keys(self, path: Path, fields: tuple[str, ...], rules_run: int) -> tuple[str, ...]:
        return tuple(str(self._traced((*path, Every.ITEM, field), rules_run)[-1]) for field in fields)


def _call(function: Function, obj: Object) -> Object:
    result = function(obj)
    return obj if result is None else result
