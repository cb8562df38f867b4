"""Evaluating the CEL rules that compare a value with the one before it, as on an update."""

from collections.abc import Iterator
from typing import Any

from crdbridge_converters.cel.runtime import Program
from crdbridge_converters.cel.values import typed
from crdbridge_converters.schema.cel_text import CelRule, rules_of
from crdbridge_converters.schema.node import Schema
from crdbridge_converters.values import Place, canonical, dig, same


def refused_changes(schema: Schema, old: Any, new: Any, place: Place = ()) -> Iterator[tuple[Place, CelRule]]:
    """A rule that cannot be evaluated refuses the change."""
    if old is None or new is None or same(old, new):
        return
    for rule in rules_of(schema):
        if (rule.optional_old_self or not rule.runs_on_create) and not _allows(rule, schema, old, new):
            yield place, rule
    if isinstance(new, dict):
        for name, value in new.items():
            if child := schema.child(name):
                yield from refused_changes(child, dig(old, name), value, (*place, name))
    elif isinstance(new, list) and isinstance(old, list) and schema.items and schema.list_keys:
        # Only a list with keys says which old item a new one is.
        earlier = {_key(schema, item): item for item in old}
        for index, item in enumerate(new):
            yield from refused_changes(schema.items, earlier.get(_key(schema, item)), item, (*place, index))


def _key(schema: Schema, item: Any) -> bytes:
    return canonical([dig(item, name) for name in schema.list_keys])


def _allows(rule: CelRule, schema: Schema, old: Any, new: Any) -> bool:
    try:
        before, after = (typed(each, schema, is_strict=True) for each in (old, new))
        values = {"self": after, "oldSelf": (before,) if rule.optional_old_self else before}
        return Program(rule.text, dict.fromkeys(values, "any")).evaluate(values) is True
    except ValueError:
        return False
