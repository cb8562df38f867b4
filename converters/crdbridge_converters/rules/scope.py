"""A rule runs on everything at its scope: its paths up to their last `[]`, `*` or repeat."""

from typing import Any

from crdbridge_converters.errors import ConversionError, Origin, RegistryError
from crdbridge_converters.rules.base import REVERSIBLE, UNSURE, Action, Outcome, caller
from crdbridge_converters.rules.fields import ITEM, Fields
from crdbridge_converters.schema.paths import Every, Path, Repeat, place_of, render, select
from crdbridge_converters.values import Object


def scope_of(path: Path) -> Path:
    while path and isinstance(path[-1], str):
        path = path[:-1]
    return path


def check_same_scope(*paths: Path) -> None:
    """Raises RegistryError, at the user's line. Repeats may differ, since a rule can rename what repeats."""
    scopes = {
        tuple(Repeat if isinstance(part, Repeat) else part for part in scope_of(path)) for path in paths
    }
    if len(scopes) > 1 or any(isinstance(path[-1], Repeat) for path in paths):
        raise RegistryError(
            f"{' and '.join(map(render, paths))} must be fields of the same items: move the list or map "
            "in one rule, and the fields of its items in another",
            caller(),
        )


def split_scope(*paths: Path) -> tuple[Path, list[Fields]]:
    """The scope that the paths share, and each one's fields under it."""
    scope = scope_of(paths[0])
    fields = [tuple(map(str, path[len(scope) :])) for path in paths]
    if not all(fields):
        fields = [(ITEM, *names) for names in fields]
    return scope, fields


def for_each(scope: Path, fields: Fields, change: Action, origin: Origin) -> Action:
    """Run `change` on each object at `scope`. An error is placed at `fields`."""
    whole_items = fields[0] == ITEM
    holders, below = (scope[:-1], (scope[-1], *fields[1:])) if whole_items else (scope, fields)
    # Innermost first, since a value function's result is a copy that later changes would miss.
    order = -1 if any(isinstance(part, Repeat) for part in scope) else 1

    def run(obj: Object) -> Outcome:
        node = None
        try:
            if not scope:
                return change(obj)
            if whole_items:
                for node in select(obj, holders)[::order]:
                    _change_items(node, scope[-1], change)
                return UNSURE
            outcome: Outcome = REVERSIBLE
            for node in select(obj, holders)[::order]:
                if type(node) is dict and change(node) is UNSURE:
                    outcome = UNSURE
            return outcome
        except ConversionError as error:
            place = place_of(obj, node) if scope else ()
            error.path = error.path or render((*place, *below))
            error.origin = error.origin or origin
            raise

    return run


def _change_items(container: Any, every: object, change: Action) -> None:
    keys: list[Any] = []
    if every is Every.ITEM and type(container) is list:
        keys = list(range(len(container)))
    elif every is Every.VALUE and type(container) is dict:
        keys = list(container)
    for key in keys:
        temporary = {ITEM: container[key]}
        change(temporary)
        container[key] = temporary.get(ITEM)
