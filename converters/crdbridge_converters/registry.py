"""A resource's steps, as the user declares them, and the routes through them."""

import inspect
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import pairwise

from crdbridge_converters.calling import Function
from crdbridge_converters.crd import Crd, Schemas, in_version_order
from crdbridge_converters.errors import Origin, RegistryError
from crdbridge_converters.rules.base import Rule, Way
from crdbridge_converters.rules.declaration import Inherit
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.rules.fields import Fields
from crdbridge_converters.rules.shape import Shape, UnknownPath
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.schema.paths import render

_Reads = dict[tuple[Expression, str, Fields], UnknownPath | None]
"""The fields that expressions read under each variable. None for one that was found."""

ADDS_MISSING_STEPS = ContextVar("ADDS_MISSING_STEPS", default=False)
"""For a caller that only asks what is left to decide. Such a step has no rules, and the origin IMPLIED."""
IMPLIED = Origin("", 0)


@dataclass
class Step:
    low: str
    high: str
    origin: Origin
    rules: tuple[Rule, ...] | None = None
    functions: dict[str, tuple[Function, Origin]] = field(default_factory=dict)
    """By the version that they convert from."""

    def other(self, version: str) -> str:
        return self.high if version == self.low else self.low

    def rules_from(self, version: str) -> tuple[Rule, ...]:
        rules = self.rules or ()
        return rules if version == self.low else rules[::-1]

    def way_from(self, version: str) -> Way:
        return Way(up=version == self.low, source=version, target=self.other(version))

    def ways_from(self, version: str, *choices: Schemas) -> list[tuple[Rule, Way]]:
        """Each rule, with the schemas that it reads and writes, from the first choice that has them."""

        def known(end: str) -> list[Way]:
            by_choice = zip(*(self._reading_ways(end, schemas[end]) for schemas in choices), strict=True)
            return [next((way for way in ways if way.reads), ways[0]) for ways in by_choice]

        rules = zip(self.rules_from(version), known(version), known(self.other(version))[::-1], strict=True)
        return [(rule, way._replace(writes=back.reads)) for rule, way, back in rules]

    def _reading_ways(self, version: str, schema: Schema) -> list[Way]:
        """For each rule from a version, with the schemas of what it reads, unless `schema` lacks that."""
        way, shape = self.way_from(version), Shape(schema)
        found = []
        for rule in self.rules_from(version):
            variables = {}
            for name, path in rule.variables(way).items() if rule.expressions(way) else ():
                with suppress(UnknownPath):
                    variables[name] = shape.find(path).as_schema()
            try:
                schemas = rule.schemas_read(shape, way)
                _reshape(rule, shape, way)
            except (UnknownPath, RegistryError):
                schemas = {}
            found.append(way._replace(reads=schemas, variables=variables))
        return found


def _reshape(rule: Rule, shape: Shape, way: Way) -> None:
    shape.keeps = not rule.is_unconditional
    rule.reshape(shape, way)


class Registry:
    def __init__(self, crd: Crd, carry: bool) -> None:
        self.crd = crd
        self.carry = carry
        self.steps: dict[frozenset[str], Step] = {}
        self.revision = 0

    def add_rules(self, low: str, high: str, rules: tuple[Rule, ...], origin: Origin) -> None:
        step = self._step(low, high, origin)
        if step.rules is not None:
            raise RegistryError(f"{self.crd.kind} already has rules between {low} and {high}", origin)
        for rule in rules:
            if not isinstance(rule, Rule):
                raise RegistryError(f"between takes rules from crdbridge.rules, not {rule!r}", origin)
        rules = tuple(each for rule in rules for each in rule.expanded())
        for rule in rules:
            _check_may_change(rule, self.crd)
            if rule.version not in (None, low, high):
                raise RegistryError(f"{rule.version} is neither {low} nor {high}", rule.origin)
        step.low, step.high, step.rules = low, high, rules

    def add_function(self, source: str, target: str, function: Function, origin: Origin) -> None:
        if not callable(function) or inspect.iscoroutinefunction(function):
            reason = "a converter is a plain function: it runs in the apiserver's read path"
            raise RegistryError(reason, origin)
        step = self._step(source, target, origin)
        if source in step.functions:
            reason = f"{self.crd.kind} already has a converter {source} -> {target}"
            raise RegistryError(f"{reason}, at {step.functions[source][1]}", origin)
        step.functions[source] = (function, origin)

    def _step(self, low: str, high: str, origin: Origin) -> Step:
        for version in (low, high):
            if version not in self.crd.versions:
                known = ", ".join(self.crd.versions)
                raise RegistryError(f"{self.crd.name} has no version {version!r}; it has {known}", origin)
        if low == high:
            raise RegistryError(f"a step joins two different versions, not {low} and {high}", origin)
        self.revision += 1
        return self.steps.setdefault(frozenset((low, high)), Step(low, high, origin))

    def inherited_annotations(self) -> dict[str, str]:
        """The annotations that `inherit` rules read, each with the version whose fields it keeps."""
        rules = [rule for step in self.steps.values() for rule in step.rules or ()]
        return {rule.inherited_annotation: rule.version for rule in rules if isinstance(rule, Inherit)}

    @property
    def versions(self) -> list[str]:
        """Those that it converts, in the CRD's order. One that is unserved and in no step is left out."""
        wanted = {self.crd.storage, *self.crd.served}.union(*self.steps)
        return [version for version in self.crd.versions if version in wanted]

    def routes(self) -> dict[tuple[str, str], list[str]]:
        """The shortest route between each two versions. Raises RegistryError if the registry is unfit."""
        for step in self.steps.values():
            self._check_directions(step)
            self._check_paths(step)
            for source in (step.low, step.high):
                for rule, way in step.ways_from(source, self.crd.schemas):
                    rule.check(way)
            for rule in step.rules or ():
                if isinstance(rule, Inherit):
                    self._check_inherit(step, rule)
        for low, high in pairwise(in_version_order(self.versions)) if ADDS_MISSING_STEPS.get() else ():
            if high not in self._routes_from(low):
                self.add_rules(low, high, (), IMPLIED)
        reached = self._routes_from(self.crd.storage)
        if stranded := [version for version in self.versions if version not in reached]:
            raise RegistryError(
                f"{self.crd.kind} has no route between {', '.join(stranded)} and {self.crd.storage}: add a "
                f'step such as between("{stranded[-1]}", "{self.crd.storage}"), or a converter each way. '
                f"In a rules file, that is `between: [{stranded[-1]}, {self.crd.storage}]`"
            )
        routes = {}
        for start in sorted(self.versions):
            for end, route in self._routes_from(start).items():
                # Where two routes tie, the way back must retrace the way there to find what was carried.
                routes[start, end], routes[end, start] = route, route[::-1]
        return routes

    def _routes_from(self, start: str) -> dict[str, list[str]]:
        routes = {start: [start]}
        queue = [start]
        for version in queue:
            neighbours = [step.other(version) for ends, step in self.steps.items() if version in ends]
            for neighbour in sorted(neighbours):
                if neighbour not in routes:
                    routes[neighbour] = [*routes[version], neighbour]
                    queue.append(neighbour)
        return routes

    def _check_directions(self, step: Step) -> None:
        for source in (step.low, step.high):
            if step.rules is None and source not in step.functions:
                target = step.other(source)
                raise RegistryError(
                    f"{self.crd.kind} converts {target} -> {source} but has no step {source} -> {target}: "
                    f'add @converter("{source}", "{target}")',
                    step.origin,
                )

    def _check_inherit(self, step: Step, rule: Inherit) -> None:
        annotation, version = rule.inherited_annotation, rule.version
        if (other := self.inherited_annotations()[annotation]) != version:
            reason = (
                f"{annotation} holds the fields of one version, but is inherited for {version} and {other}"
            )
            raise RegistryError(reason, rule.origin)
        has_only = any(each.exclusive_fields() and each.version == version for each in step.rules or ())
        if not rule.inherited_paths and not has_only:
            reason = f"inherit has nothing to fill: give it paths, or the step an `only` rule for {version}"
            raise RegistryError(reason, rule.origin)
        shape = Shape(self.crd.versions[version].schema)
        for path in rule.inherited_paths:
            try:
                shape.find(path)
            except UnknownPath as unknown:
                reason = f"{self.crd.kind} {version} has no field {unknown} to inherit{unknown.hint}"
                raise RegistryError(reason, rule.origin) from None

    def _check_paths(self, step: Step) -> None:
        missed_going_up: set[Rule] = set()
        reads: _Reads = {}
        for source in (step.low, step.high):
            up = source == step.low
            shape = Shape(self.crd.versions[source].schema)
            for rule in step.rules_from(source):
                _look_up_reads(rule, step.way_from(source), shape, reads)
                try:
                    _reshape(rule, shape, step.way_from(source))
                except UnknownPath as unknown:
                    if not rule.fits_both_versions and up:
                        missed_going_up.add(rule)
                        continue
                    # Going down a function runs first, and may have made any shape: refuse only near misses.
                    excused = not up and source in step.functions and not unknown.close
                    if excused or not (rule.fits_both_versions or rule in missed_going_up):
                        continue
                    reason = f"{self.crd.kind} {source} has no field {unknown} at this point in the rules"
                    raise RegistryError(reason + unknown.hint, rule.origin) from None
        for (expression, _, _), missed in reads.items():
            if missed and not step.functions:
                reason = f"{expression} reads {missed}, which is no field at this point in the rules"
                raise RegistryError(reason + missed.hint, expression.origin)


def _look_up_reads(rule: Rule, way: Way, shape: Shape, reads: _Reads) -> None:
    """A misspelt field would count as absent, and skip its rule without a word.

    One expression may serve both directions and several paths, so a field needs to exist in only one of them.
    """
    if rule.inherited_annotation:
        return  # Its conditions see the converted object, not this shape.
    for expression in rule.expressions(way):
        for variable, named in expression.reads.items():
            for fields in filter(None, named):
                try:
                    shape.find((*rule.variables(way)[variable], *fields))
                    reads[expression, variable, fields] = None
                except UnknownPath as unknown:
                    reads.setdefault((expression, variable, fields), unknown)


def _check_may_change(rule: Rule, crd: Crd) -> None:
    """Not before its step has it, since `under` may yet put its paths further down."""
    for path in rule.paths():
        if path[:2] in crd.crossplanes_fields:
            raise RegistryError(f"{render(path)}: this is Crossplane's own, and stays as it is", rule.origin)
        fixed_metadata = path[0] == "metadata" and path[1:2] not in (("labels",), ("annotations",))
        if fixed_metadata or path[0] in ("apiVersion", "kind"):
            reason = "of apiVersion, kind and metadata, only labels and annotations may change"
            raise RegistryError(f"{render(path)}: {reason}", rule.origin)
