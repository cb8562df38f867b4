"""`fill` and `omit_zero`: the fields that a webhook adds or leaves out, whatever else the object holds."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from crdbridge.learn.probing import Example
from crdbridge.scaffold.suggestions import RuleCall
from crdbridge.verify.webhook_pipeline import is_zero, without_zeros
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import ANYTHING
from crdbridge_converters.schema.paths import Path, select
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, Place, same

Results = list[tuple[Example, Object]]
"""Each example, with what the rules so far make of it."""
_Field = tuple[str, Path]


def presence_rules(rules: Pipeline, results: Results, is_open: Callable[[Path], bool]) -> Iterator[RuleCall]:
    """A zero that is added or left out in both directions is only Go's way, and gets no rule."""
    added, omitted = defaultdict[_Field, list[Any]](list), defaultdict[_Field, list[Any]](list)
    for example, result in results:
        schema = rules.schemas[example.target]
        for found, having, lacking in ((added, example.answer, result), (omitted, result, example.answer)):
            for place, value in _only_in(having, lacking):
                found[example.target, path_of(schema, place)].append(value)

    def counterpart(version: str, path: Path) -> _Field | None:
        (back,) = (each for each in rules.directions.values() if each.source == version)
        return (back.target, back.follow(path)) if back.has_place_for(path) else None

    def holders(version: str, path: Path) -> Iterator[tuple[Object, Object]]:
        """The objects that would hold the field: by the rules, and by the webhook."""
        for example, result in results:
            if example.target != version:
                continue
            ours, theirs = select(result, path[:-1]), select(example.answer, path[:-1])
            if len(ours) == len(theirs):
                pairs = zip(ours, theirs, strict=True)
                yield from (pair for pair in pairs if all(type(each) is dict for each in pair))

    undone = set()
    for (version, path), (value, *others) in added.items():
        other, name = counterpart(version, path), str(path[-1])
        parent, node = (rules.schemas[version].at(each) or ANYTHING for each in (path[:-1], path))
        is_one_sided = name in parent.raw.get("required", ()) or (other and other not in added)
        # An empty object matters where the apiserver then fills it with defaults.
        is_habit = is_zero(value) and not (node.has_defaults if isinstance(value, dict) else is_one_sided)
        if is_habit or not others or path[0] == "metadata" or name != path[-1] or is_open(path):
            continue
        if all(same(theirs.get(name), value) for ours, theirs in holders(version, path) if name not in ours):
            is_undone = other is None or any(same(value, each) for each in omitted.get(other, ()))
            undone.add(other if is_undone else None)
            arguments = {"version": version, "value": without_zeros(value)}
            yield RuleCall("fill", {"path": path}, arguments, {} if is_undone else {"one_way": True})
    is_go = any(counterpart(*field) in omitted for field in omitted)
    for (version, path), values in omitted.items():
        other, name = counterpart(version, path), str(path[-1])
        node = rules.schemas[version].at(path) or ANYTHING
        # To Go's clients an empty text or list is the same as none, unless the schema refuses it.
        zeros = [value for value in values if not value and not isinstance(value, dict)]
        has_zero = any(not is_go or value == 0 or violations(node, value) for value in zeros)
        if not has_zero or other in omitted or (version, path) in undone or name != path[-1] or is_open(path):
            continue
        if all(name not in theirs for ours, theirs in holders(version, path) if not ours.get(name, True)):
            yield RuleCall("omit_zero", {"path": path}, {"version": version})


def _only_in(having: Any, lacking: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """The outermost fields."""
    if having == lacking:
        return
    if type(having) is dict and type(lacking) is dict:
        for name, value in having.items():
            if name in lacking:
                yield from _only_in(value, lacking[name], (*place, name))
            elif value is not None:
                yield (*place, name), value
    elif type(having) is list and type(lacking) is list and len(having) == len(lacking):
        for index, pair in enumerate(zip(having, lacking, strict=True)):
            yield from _only_in(pair[0], pair[1], (*place, index))
