"""What a rules file may hold. A rule's options are the parameters of its function in `crdbridge.rules`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic_core import ErrorDetails

from crdbridge import rules
from crdbridge.documents.reading import Document
from crdbridge_converters.errors import InputError
from crdbridge_converters.rules.base import Rule
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Place, dig, show

USE = "use"
"""The entry that stands for a named list of rules."""

_KEYS = {"from_": ("from",), "version": ("in", "version")}
_SCALARS = (str, int, float, bool, NoneType)


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class DefinitionsModel(Model):
    define: dict[str, list[Any]] | None = Field(None, description="Lists of rules by name, for `use`.")
    include: list[str] | None = Field(
        None, description="Files in this file's folder, or below it, whose definitions it uses."
    )


class FileModel(DefinitionsModel):
    crd: str = Field(description="The CRD's file, relative to this one.")
    carry: bool = Field(True, description="Keep in annotations what a version cannot express.")
    steps: list[Any] | None = Field(description="The conversions, each between two versions.")


class StepModel(Model):
    between: Annotated[list[str], Field(min_length=2, max_length=2)] = Field(
        description="Up is from the first version to the second."
    )
    rules: list[Any] | None = Field(None, description="They run in order going up, and reversed going down.")


class RuleForm:
    """How one function of `crdbridge.rules` is written in a rules file."""

    def __init__(self, function: Callable[..., Rule]) -> None:
        self.function = function
        self._signature = inspect.signature(function)
        self.hints = get_type_hints(function)
        """By parameter. That of `*fields` is one field's."""
        fields: dict[str, Any] = {}
        for name, parameter in self._signature.parameters.items():
            if not (written := _written_type(self.hints[name])):
                continue
            default: Any = ... if parameter.default is parameter.empty else parameter.default
            if parameter.kind is parameter.VAR_POSITIONAL:
                written = list[written]  # type: ignore[valid-type]
                default = ... if self.hints[name] is Rule else []
            fields[name] = written, Field(default, validation_alias=AliasChoices(*keys_of(name)))
        self.model: type[Model] = create_model(function.__name__, __base__=Model, **fields)

    def call(self, arguments: dict[str, Any]) -> Rule:
        """`arguments` is by parameter, with a list for `*fields`."""
        bound = self._signature.bind_partial()
        bound.arguments.update(arguments)
        bound.apply_defaults()
        return self.function(*bound.args, **bound.kwargs)


@cache
def rule_forms() -> dict[str, RuleForm]:
    return {name: RuleForm(getattr(rules, name)) for name in rules.__all__}


def keys_of(parameter: str) -> tuple[str, ...]:
    """The keys that a rules file may write it as, the usual one first."""
    return _KEYS.get(parameter, (parameter,))


def _written_type(hint: Any) -> Any:
    """The part of a type that YAML can write. None for a function, or any other Python object."""
    container, arguments = get_origin(hint), get_args(hint)
    if container in (Union, UnionType):
        return reduce(or_, filter(None, map(_written_type, arguments)))
    if container in (Sequence, list):
        return list[_written_type(arguments[0])]  # type: ignore[misc]
    if container in (Mapping, dict):
        return dict[str, _written_type(arguments[1])]  # type: ignore[misc]
    if hint is Rule:
        return Any
    return hint if hint is Any or hint in _SCALARS or container is Literal else None


_M = TypeVar("_M", bound=Model)


def validated(model: type[_M], document: Document, place: Place) -> _M:
    """Raises InputError, with the line."""
    value = dig(document.value, *place)
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problems = error.errors()
    known = [keys_of(name)[0] for name in model.model_fields]
    # A misspelt option is also a missing one, and the spelling is the cause.
    problem = min(problems, key=lambda problem: problem["type"] != "extra_forbidden")
    at = (*place, *problem["loc"][:1])
    if problem["type"] == "extra_forbidden" and at[-1] in model.model_fields.keys() & keys_of(str(at[-1])):
        reason = f"{' and '.join(f'`{key}`' for key in keys_of(str(at[-1])))} are one option: keep one"
    elif problem["type"] == "extra_forbidden":
        reason = unknown("option", str(at[-1]), known)
    elif problem["type"] == "missing":
        reason = f"{render(place) or 'a rules file'} needs `{at[-1]}`"
    elif problem["type"] == "model_type":
        reason = f"{render(at)} must be a mapping of {', '.join(known)}"
    else:
        # An option with a choice of types has a problem for each. The one that got furthest in was meant.
        choices = [each for each in problems if each["loc"][:1] == problem["loc"][:1]]
        inner = max((_place_in(value, each) for each in choices), key=len)
        wanted = dict.fromkeys(each["msg"].lower() for each in choices if _place_in(value, each) == inner)
        at = (*place, *inner)
        reason = f"{render(at)} cannot be {show(dig(value, *inner))}: {', or '.join(wanted)}"
    raise InputError(f"{document.where(at)}: {reason}")


def _place_in(value: Any, problem: ErrorDetails) -> Place:
    """Pydantic's location, without the names of types that it adds for a choice."""
    place: Place = ()
    for part in problem["loc"]:
        if isinstance(part, int) or (isinstance(value, dict) and part in value):
            place, value = (*place, part), value[part]
    return place


def unknown(what: str, name: str, known: list[str]) -> str:
    nearest = get_close_matches(name.lower(), known, n=1)
    hint = f"the nearest is {nearest[0]}" if nearest else f"use {', '.join(known)}"
    return f"unknown {what} {show(name)}; {hint}"
