"""The differences that a step leaves: between what its rules make of one schema, and the other schema."""

from collections.abc import Iterator
from contextlib import suppress

from crdbridge.scaffold.differences import Comparison
from crdbridge.scaffold.suggestions import (
    Suggestion,
    as_python,
    as_yaml,
    grouped,
    python_import,
    remark,
    step_lines,
)
from crdbridge_converters.crd import Crd
from crdbridge_converters.registry import IMPLIED, Registry, Step
from crdbridge_converters.rules.base import Rule
from crdbridge_converters.rules.index import Index
from crdbridge_converters.rules.move import Move
from crdbridge_converters.rules.shape import Shape, UnknownPath
from crdbridge_converters.rules.split import Split
from crdbridge_converters.rules.typed_move import TypedMove
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Every, Path, is_under, without_picks
from crdbridge_converters.values import Object


def undecided_lines(registry: Registry, app: str) -> Iterator[str]:
    """For each step, rules in its own form, to go after those that it has."""
    app = next((each.origin.file for each in registry.steps.values() if each.origin != IMPLIED), app)
    for step in registry.steps.values():
        found, is_missing = _undecided(registry.crd, step), step.origin == IMPLIED
        title = (
            f"{registry.crd.kind}, {step.low} to {step.high} ({'no step yet' if is_missing else step.origin})"
        )
        if is_missing:
            yield remark(f"Add a step between {step.low} and {step.high}, even if it needs no rules.")
        if not found:
            yield remark(f"{title}: nothing is undecided.")
        elif step.functions:
            # Going up a rule runs first, so it could take a field away from the function that converts it.
            yield remark(f"{title}: left to its functions, which `crdbridge verify` tests:")
            yield from (remark(each.described()) for each in found)
        else:
            yield remark(f"{title}: {len(found)} undecided. New rules go after its last one.")
            suggestions = grouped(found)
            is_python = (app if is_missing else step.origin.file).endswith(".py")
            if is_python and (statement := python_import(suggestions)):
                yield f"## {statement}"
            yield from step_lines(suggestions, as_python if is_python else as_yaml, commented=False)
        yield ""


def _undecided(crd: Crd, step: Step) -> list[Suggestion]:
    shape, target = Shape(crd.versions[step.low].schema), crd.versions[step.high].schema
    settled: set[Path] = set()
    filled: set[Path] = set()
    for rule in step.rules or ():
        settled, filled = ({rule.follow(path, True) for path in paths} for paths in (settled, filled))
        shape.keeps = not rule.is_unconditional
        with suppress(UnknownPath):  # A `key` may name a list that only the other version has.
            rule.reshape(shape, step.way_from(step.low))
        settled.update(map(without_picks, _settled_by(rule)))
        filled.update(map(without_picks, rule.filled_fields()))
    made = Schema(_as_schema(shape, target, (), settled), root=True, prunes=crd.prunes)
    return Comparison(crd, step.low, step.high, filled).differences(made, target)


def _settled_by(rule: Rule) -> list[Path]:
    """Paths that the rule decides, though the shape that it leaves there is not the target's."""
    if isinstance(rule, Index):
        return [(*rule.high, Every.VALUE, rule.by)]
    if not rule.is_unconditional:
        return rule.paths()
    if isinstance(rule, Split):
        return [] if rule.splits_going_up else [rule.whole]
    if isinstance(rule, Move):
        return [rule.high] if is_under(rule.low, rule.high) or isinstance(rule, TypedMove) else []
    return []


def _as_schema(shape: Shape, target: Schema | None, path: Path, settled: set[Path]) -> Object | None:
    """Where a rule has decided the value, it is the target's own. None where the rules leave nothing."""
    if path in settled or (shape.schema is ANYTHING and target):
        return target.raw if target else None
    targets = target.children if target else {}
    children = {each: targets[each].raw for each in targets if (*path, each) in settled}
    for segment, child in shape.children.items():
        if (below := _as_schema(child, targets.get(segment), (*path, segment), settled)) is not None:
            children[segment] = below
    is_new_parent = not shape.schema.raw and bool(children)
    if not target and not children and (shape.schema.children or not shape.schema.raw):
        return None
    own = (target.raw if target else {"type": "object"}) if is_new_parent else shape.schema.raw
    raw = {key: value for key, value in own.items() if key != "properties"}
    for every, keyword in ((Every.ITEM, "items"), (Every.VALUE, "additionalProperties")):
        if every in children:
            raw[keyword] = children.pop(every)
    return {**raw, "properties": children} if children else raw
