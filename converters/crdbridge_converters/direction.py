"""One step in one direction, ready to run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from crdbridge_converters.calling import UserFunction, pass_on_interrupt
from crdbridge_converters.crd import Crd, Schemas
from crdbridge_converters.decoding import Metadata
from crdbridge_converters.errors import ConversionError, Origin
from crdbridge_converters.metadata import check_changes, check_strings, snapshot
from crdbridge_converters.metadata_rules import MetadataRules, without
from crdbridge_converters.registry import Step
from crdbridge_converters.rules.base import Action, Identity, Rule, Way
from crdbridge_converters.rules.declaration import Declaration, Inherit, Only, simple_removal
from crdbridge_converters.rules.fields import Fields
from crdbridge_converters.rules.move import Move
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import Every, Path, covered, generic, is_under
from crdbridge_converters.values import Object, Place, clone, decode, dig


@dataclass(frozen=True, eq=False)
class SchemaChoice:
    """Which schemas a conversion goes by, when the cluster may have either of two CRDs."""

    first: Schemas
    """Those of the likelier CRD. They decide for each field that they declare at a step's source."""
    second: Schemas | None
    """Those of the other, if there is one. They decide for the fields that only they declare there."""
    live: bool
    """An apiserver prunes the results, so no undeclared field can be passed on."""

    @property
    def each(self) -> list[Schemas]:
        return [self.first, self.second] if self.second else [self.first]

    def declare(self, version: str, path: Path) -> bool:
        return any(schemas[version].at(path) for schemas in self.each)

    def only_second_declares(self, version: str, path: Path) -> bool:
        return not self.first[version].at(path) and self.declare(version, path)


class Stage(NamedTuple):
    """One rule or function of a step. `run` uses up its argument."""

    origin: Origin
    run: Callable[[Object], Object]


class Direction:
    back: "Direction"

    def __init__(self, step: Step, source: str, file: Crd, schemas: SchemaChoice) -> None:
        self.source, self.target = source, step.other(source)
        self.schemas = schemas
        self.source_schema, self.target_schema = schemas.first[self.source], schemas.first[self.target]
        self.api_version = f"{file.group}/{self.target}"
        self.way = step.way_from(source)
        self._up = self.way.up
        self._rules = step.rules_from(source)
        function = step.functions.get(source)
        self._function = UserFunction(*function) if function else None
        self.origin = function[1] if function else step.origin
        # Bounded, since paths through maps hold users' keys.
        self.has_place_for = lru_cache(1024)(self._has_place_for)
        self.identity = lru_cache(1024)(self._identity)
        self.is_provable = not step.functions and all(
            rule.provable and rule.is_unconditional for rule in self._rules
        )
        self.declarations = [
            (self._traced(rule.path, index), rule)
            for index, rule in enumerate(self._rules)
            if isinstance(rule, Declaration) and rule.version == source
        ]
        """The rules about fields of the source, each with its field's path there."""
        self.exclusive = [path for path, rule in self.declarations if rule.exclusive_fields()]
        self.uncarried = [
            path for path, rule in self.declarations if isinstance(rule, Only) and not rule.carry
        ]
        self.simple_fields: dict[Fields, Schema] = {}
        """The source's fields that an `only` rule removes, and that nothing else touches."""
        ways = step.ways_from(source, schemas.first, file.schemas)
        self.bound = [(rule, action) for rule, way in ways if (action := self._action(rule, way))]
        self._actions = [action for _, action in self.bound]
        self.inherits = [rule for rule in self._rules if isinstance(rule, Inherit)]
        self._rules_change = bool(self.exclusive) or any(rule.changes_values for rule in self._rules)
        self.may_write_metadata = function is not None or any(
            path[0] == "metadata" or not isinstance(path[0], str)
            for rule in self._rules
            for version in (self.source, self.target)
            for path, _ in rule.inputs(step.way_from(version))
        )
        self._metadata_rules = MetadataRules(self._rules, self.way, self.target_schema) or None
        self.fields_beside_functions = self._only_fields() if step.functions else None
        """If the step has functions, and its rules only name keys and fields that one version has: those."""

    def _only_fields(self) -> list[Path] | None:
        if any(rule.changes_values or not rule.is_unconditional for rule in self._rules):
            return None
        paths = [path for rule in self._rules for path in rule.exclusive_fields()]
        return paths if all(isinstance(path[-1], str) for path in paths) else None

    def _action(self, rule: Rule, way: Way) -> Action | None:
        if isinstance(rule, Only) and rule.version == self.source and self._is_simple(rule):
            fields = tuple(map(str, rule.path))
            if schema := self.source_schema.at(fields):
                self.simple_fields[fields] = schema
                return simple_removal(fields)
        return rule.action(way)

    def _is_simple(self, only: Only) -> bool:
        path = only.path
        plain = (
            only.is_unconditional and all(isinstance(step, str) for step in path) and path[0] != "metadata"
        )
        moved = any(_followed(rule, path, up) != path for rule in self._rules for up in (True, False))
        # `follow` does not show a write by a rule with several fields at one end, such as `split`.
        writers = (rule for rule in self._rules if rule.changes_values and not isinstance(rule, Declaration))
        written = any(path in rule.paths() for rule in writers)
        dropped = any(covered(each, path) for each in self.uncarried)
        return plain and not (moved or written or dropped or self.has_place_for(path))

    def run(self, obj: Object) -> Object:
        """Convert without carry. The argument is used up."""
        return self.attempt(obj)[0]

    def stages(self) -> list[Stage]:
        """What `run` does before it prunes, in order, for a caller that looks at the object in between."""
        rules = [Stage(rule.origin, partial(_acted_on, action)) for rule, action in self.bound]
        if self._function is None:
            return rules
        function = Stage(self.origin, self._function.convert)
        return [*rules, function] if self._up else [function, *rules]

    def as_rules_see(self, obj: Object) -> Object:
        """A copy for the first stage, without the labels and annotations that the step cannot convert."""
        rules = self._metadata_rules
        return without(obj, rules.staying(obj, self._attempt, self.back._attempt) if rules else [])

    def attempt(self, obj: Object, data: bytes | None = None) -> tuple[Object, bool]:
        """As `run`, with whether the rules prove that the way back gives all but the simple fields.

        `data` is the object encoded, if the caller has that. It saves encoding a function's argument.
        """
        if self._metadata_rules is None:
            return self._attempt(obj, partial(decode, data) if data and self._function else None)
        result, proven = self._metadata_rules.convert(obj, self._attempt, self.back._attempt)
        # No rule knows whether the way back will leave a label or an annotation where it is.
        return result, proven and not self._metadata_rules.entries_in(result)

    def _attempt(self, obj: Object, original: Callable[[], Object] | None = None) -> tuple[Object, bool]:
        proven = self.is_provable
        metadata_before = snapshot(obj.get("metadata") or {}) if self.may_write_metadata else None
        try:
            if self._function and not self._up:
                obj = self._function.convert(obj, original)
            for action in self._actions:
                if not action(obj):
                    proven = False
            obj.setdefault("metadata", {})
            if self._function and self._up:
                obj = self._function.convert(obj, None if self._rules_change else original)
            check_strings(obj["metadata"], self.origin)
            if metadata_before is not None:
                check_changes(metadata_before, obj["metadata"], self.origin)
        except ConversionError as error:
            self.place(error)
            raise
        obj["apiVersion"] = self.api_version
        undeclared = self._not_kept(self.target_schema, obj)
        if self.schemas.second:
            undeclared = self._with_second_choice(undeclared, self.schemas.second[self.target], obj)
        for place in undeclared:
            if self.schemas.live or self._came_declared(generic(place)):
                # Its parent may be in the list too, where two CRDs made it.
                (dig(obj, *place[:-1]) or {}).pop(place[-1], None)
        return obj, proven and not undeclared

    def _not_kept(self, target: Schema, obj: Object) -> list[Place]:
        """Where both versions have an embedded resource, its known fields are the apiserver's to tidy."""
        if target.declares(obj):
            return []

        def is_tidied_at_both(path: Path) -> bool:
            return bool(target.at(path)) and self.source_schema.is_embedded_field(self.back.follow(path))

        return [place for place, _ in target.undeclared(obj) if not is_tidied_at_both(generic(place))]

    def place(self, error: ConversionError) -> None:
        """Say in the error that it happened in this step."""
        error.versions, error.declared_names = (self.source, self.target), self._declared_names

    @cached_property
    def _declared_names(self) -> set[str]:
        paths = [path for rule in self._rules for path in rule.paths()]
        paths += [path for schema in (self.source_schema, self.target_schema) for path, _ in schema.walk()]
        names = {name for path in paths for name in path if isinstance(name, str)}
        return names | {"kind", "metadata", *Metadata.__struct_encode_fields__}

    def _with_second_choice(self, undeclared: list[Place], second: Schema, obj: Object) -> list[Place]:
        """Each field is pruned by the CRD that declares it at the source."""

        def goes_by_second(place: Place) -> bool:
            return self.schemas.only_second_declares(self.source, self.back.follow(generic(place)))

        by_first = [place for place in undeclared if not goes_by_second(place)]
        return by_first + [place for place in self._not_kept(second, obj) if goes_by_second(place)]

    def call_function(self, obj: Object, original: Callable[[], Object] | None = None) -> Object:
        """With no checks. The result is a new dict, which may hold the function's constants."""
        returned = self._function.call(obj, original) if self._function else None
        result = dict.copy(obj if returned is None else returned)
        result["apiVersion"] = self.api_version
        return result

    def run_unchecked(self, data: bytes) -> Object | None:
        """`run` with no checks and no pruning, for a result that is only compared. None if it fails."""
        original = partial(decode, data)
        try:
            if self._metadata_rules is not None:
                return self.run(original())
            if not self._rules_change:
                return self.call_function(original(), original)
            obj: Object = original()
            if self._function and not self._up:
                # The function may have put its own constants there.
                obj = clone(self.call_function(obj, original))
            for action in self._actions:
                action(obj)
            return self.call_function(obj) if self._up else obj | {"apiVersion": self.api_version}
        except BaseException as error:
            pass_on_interrupt(error)
            return None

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
            path = _followed(rule, path, self._up)
        return path

    def keeps_value(self, path: Path) -> bool:
        """Do the rules at most move the field at this path of the source, whole?"""
        for rule in self._rules:
            inputs = [each.path for each in rule.inputs(self.way)]
            is_moved = type(rule) is Move and rule.is_unconditional
            if any(is_under(each, path) or (covered(each, path) and not is_moved) for each in inputs):
                return False
            path = _followed(rule, path, self._up)
        return True

    def _traced(self, path: Path, rules_run: int) -> Path:
        """What a path, as it stands after some of the rules, was in the source."""
        for rule in reversed(self._rules[:rules_run]):
            path = _followed(rule, path, not self._up)
        return path

    def _has_place_for(self, path: Path) -> bool:
        """Does the target declare a source path, where the rules take it?"""
        target = self.target_schema
        if self.schemas.second and self.schemas.only_second_declares(self.source, path):
            target = self.schemas.second[self.target]
        return target.at(self.follow(path)) is not None

    def list_keys(self, path: Path) -> tuple[str, ...]:
        return self.identity(path).fields

    def _identity(self, path: Path) -> Identity:
        """Of the items of a source list: by a `key` rule, either version's schema, or another rule."""
        moved, implied = path, None
        for index, rule in enumerate(self._rules):
            if known := rule.identity(moved, self._up):
                known = known._replace(fields=self._traced_keys(moved, known.fields, index))
                if known.is_stated:
                    return known
                implied = implied or known
            moved = _followed(rule, moved, self._up)
        here, there = self.source_schema.at(path), self.target_schema.at(moved)
        if here and here.list_keys:
            return Identity(here.list_keys)
        if there and there.list_keys:
            return Identity(self._traced_keys(moved, there.list_keys, len(self._rules)))
        return implied or Identity()

    def _traced_keys(self, path: Path, fields: tuple[str, ...], rules_run: int) -> tuple[str, ...]:
        return tuple(str(self._traced((*path, Every.ITEM, field), rules_run)[-1]) for field in fields)


def _acted_on(action: Action, obj: Object) -> Object:
    action(obj)
    return obj


def _followed(rule: Rule, path: Path, up: bool) -> Path:
    """A rule that moves a field only at times says nothing sure of where it is."""
    return rule.follow(path, up) if rule.is_unconditional else path
