"""Reading the arguments that users give to rules. Each function raises RegistryError, at the user's line."""

from collections.abc import Mapping

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import Condition, agree, caller, scope_of
from crdbridge_converters.rules.expression import Expression
from crdbridge_converters.schema.paths import Every, Path, Repeat, parse, render

_WAYS = ("up", "down")
When = str | Mapping[str, str] | None
"""A condition in CEL, or one for each of `up` and `down`."""


def refusal(reason: str) -> RegistryError:
    return RegistryError(reason, caller())


def conditions(when: When) -> tuple[Condition, ...]:
    if when is None:
        return ()
    if not isinstance(when, Mapping):
        return (dict.fromkeys(_WAYS, Expression(when, caller())),)
    if not when or not set(when) <= set(_WAYS):
        raise refusal("when is a CEL expression, or a mapping with one for up or down")
    return ({way: Expression(when[way], caller()) for way in _WAYS if way in when},)


def parse_path(text: str) -> Path:
    try:
        return parse(text)
    except ValueError as error:
        raise refusal(str(error)) from None


def parse_paths(*texts: str, whole_lists: bool) -> list[Path]:
    """Of the same items. With `whole_lists`, to name every item is to name the list or the map."""
    paths = [parse_path(text) for text in texts]
    while whole_lists and paths[0][1:] and {path[-1] for path in paths} in ({Every.ITEM}, {Every.VALUE}):
        paths = [path[:-1] for path in paths]
    check_same_scope(*paths)
    return paths


def parse_field(text: str) -> Path:
    return parse_paths(text, whole_lists=True)[0]


def check_same_scope(*paths: Path) -> None:
    length = len(scope_of(*paths))
    deeper = any(isinstance(part, Every | Repeat) for path in paths for part in path[length:])
    if deeper or not agree(paths, length) or any(isinstance(path[-1], Repeat) for path in paths):
        raise refusal(
            f"{' and '.join(map(render, paths))} must be fields of the same items: move the list or map "
            "in one rule, and the fields of its items in another"
        )
