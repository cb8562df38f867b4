"""A rule runs on everything at its scope: its paths up to their last `[]`, `*`, repeat or shared pick."""

from collections.abc import Callable
from typing import Any

from crdbridge_converters.errors import ConversionError
from crdbridge_converters.rules.base import Action, Rule, Way, scope_of
from crdbridge_converters.rules.expression import as_cel
from crdbridge_converters.rules.fields import (
    ABSENT,
    ITEM,
    Fields,
    close_lists,
    field_name,
    open_lists,
    value_at,
)
from crdbridge_converters.schema.paths import Every, Path, Repeat, Where, place_of, selector
from crdbridge_converters.values import Object, clone

Change = Callable[[Object, Object], object]
"""Changes one object at a rule's scope in place. It is also given the variables of CEL."""
Subject = Callable[[Object], Any]
"""Gives `self` for one object at a rule's scope, or ABSENT."""


def split_scope(*paths: Path) -> tuple[Path, list[Fields]]:
    """The scope that the paths share, and each one's fields under it."""
    scope = scope_of(*paths)
    fields = [
        tuple(field_name(part) if isinstance(part, Where) else str(part) for part in path[len(scope) :])
        for path in paths
    ]
    if not all(fields):
        fields = [(ITEM, *names) for names in fields]
    return scope, fields


def for_each(rule: Rule, way: Way, scope: Path, fields: Fields, change: Action) -> Action:
    """Run `change` on each object at `scope` where the rule's conditions hold.

    `fields` lead to what it reads. That is `self` in a condition, and where an error is placed.
    """
    if rule.is_unconditional:
        return _on_each(rule, scope, fields, change)
    return for_each_with_variables(rule, way, scope, fields, lambda node, _: change(node))


def for_each_with_variables(
    rule: Rule, way: Way, scope: Path, fields: Fields, change: Change, subject: Subject | None = None
) -> Action:
    """As `for_each`, for a rule that evaluates CEL. `subject` gives `self`, if `fields` do not."""
    start = (ITEM,) if fields[0] == ITEM else ()
    below = [(*start, *path[len(scope) :]) for path in rule.paths()]
    picking = [path for path in below if any(isinstance(part, Where) for part in path)]
    own_schema = next(iter(way.reads.values())) if subject is None and len(way.reads) == 1 else None

    def on_node(obj: Object, node: Object) -> bool:
        variables: Object = {"object": obj}
        if scope:
            variables["item"] = node[ITEM] if fields[0] == ITEM else node
        if picking:
            variables = clone(variables)  # They must not show the opened lists.
            open_lists(node, picking)
        variables = {name: as_cel(value, way.variables.get(name)) for name, value in variables.items()}
        own = value_at(node, fields) if subject is None else subject(node)
        if own is not ABSENT:
            variables["self"] = as_cel(own, way.variables.get("self") if type(own) is dict else own_schema)
        if rule.applies(way, variables):
            change(node, variables)
        if picking:
            close_lists(node, picking)
        return False

    return lambda obj: _on_each(rule, scope, fields, lambda node: on_node(obj, node))(obj)


def _on_each(rule: Rule, scope: Path, fields: Fields, change: Action) -> Action:
    whole_items = fields[0] == ITEM
    holders_in = selector(scope[:-1] if whole_items else scope)
    # Innermost first, since a value function's result is a copy that later changes would miss.
    order = -1 if any(isinstance(part, Repeat) for part in scope) else 1

    def run(obj: Object) -> bool:
        node = None
        try:
            if not scope:
                return change(obj)
            if whole_items:
                for node in holders_in(obj)[::order]:
                    _change_items(node, scope[-1], change)
                return False
            is_reversible = True
            for node in holders_in(obj)[::order]:
                if type(node) is dict and not change(node):
                    is_reversible = False
            return is_reversible
        except ConversionError as error:
            if not error.path:
                place = place_of(obj, node) if scope else ()
                error.at(*place, *_segments(rule, scope, fields))
            error.origin = error.origin or rule.origin
            raise

    return run


def _segments(rule: Rule, scope: Path, fields: Fields) -> Path:
    """The fields as the user wrote them."""
    written = {field_name(part): part for path in rule.paths() for part in path if isinstance(part, Where)}
    return tuple(scope[-1] if name == ITEM else written.get(name, name) for name in fields)


def _change_items(container: Any, every: object, change: Action) -> None:
    keys: list[Any] = []
    if every is Every.ITEM and type(container) is list:
        keys = list(range(len(container)))
    elif every is Every.VALUE and type(container) is dict:
        keys = list(container)
    elif isinstance(every, Where) and type(container) is list:
        keys = [at for at in reversed(range(len(container))) if every.matches(container[at])]
    removed = []
    for key in keys:
        temporary = {ITEM: container[key]}
        change(temporary)
        if temporary.get(ITEM) is ABSENT or (ITEM not in temporary and isinstance(every, Where)):
            removed.append(key)
        else:
            container[key] = temporary.get(ITEM)
    for key in sorted(removed, reverse=True):
        del container[key]
