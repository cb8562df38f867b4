"""The rules file: `between` and its rules as YAML. Reading one never runs code."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from crdbridge import rules
from crdbridge.documents.reading import Document, read_crd
from crdbridge.loader.resource import Resource, pipeline_of
from crdbridge_converters.errors import InputError, Origin, RegistryError
from crdbridge_converters.registry import Registry
from crdbridge_converters.rules.base import Rule
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Place, dig, show


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _File(_Strict):
    crd: str
    carry: bool = True
    steps: list[Any] | None


class _Step(_Strict):
    between: list[str] = Field(min_length=2, max_length=2)
    rules: list[Any] | None = None


class _Move(_Strict):
    from_: str = Field(alias="from")
    to: str
    values: dict[str, Any] | None = None
    one_way: bool = False
    on_conflict: Literal["raise", "keep"] = "raise"


class _Duration(_Strict):
    from_: str = Field(alias="from")
    to: str
    unit: str = "s"


class _Split(_Strict):
    from_: str = Field(alias="from")
    into: list[str]
    sep: str
    absent: str | None = None


class _Fill(_Strict):
    path: str
    version: str = Field(alias="in")
    value: Any


class _Only(_Strict):
    path: str
    version: str = Field(alias="in")
    carry: bool = True


class _Key(_Strict):
    path: str
    fields: list[str]


class _Inherit(_Strict):
    annotation: str
    version: str = Field(alias="in", validation_alias=AliasChoices("in", "version"))
    paths: list[str] = []


_RULES: dict[str, type[_Strict]] = {
    "move": _Move,
    "duration": _Duration,
    "split": _Split,
    "fill": _Fill,
    "only": _Only,
    "key": _Key,
    "inherit": _Inherit,
}
_Model = TypeVar("_Model", bound=_Strict)


def is_rules(document: Document) -> bool:
    """Chart values and CI pipelines may have one of the two keys, but not in this shape."""
    value = document.value
    return "kind" not in value and (
        isinstance(value.get("crd"), str) or bool(dig(value, "steps", 0, "between"))
    )


def resource_in(document: Document) -> Resource:
    """The checked resource that one document of a rules file describes."""
    if "kind" in document.value:
        raise InputError(
            f"{document.where()}: this is a {show(document.value['kind'])}, not a rules file, "
            "which has `crd` and `steps`"
        )
    file = _validated(_File, document, ())
    try:
        registry = Registry(read_crd(Path(document.source).parent / file.crd), file.carry)
    except (InputError, ValueError) as error:
        raise InputError(f"{error} ({_origin(document, ('crd',))})") from None
    for index in range(len(file.steps or ())):
        place = ("steps", index)
        step = _validated(_Step, document, place)
        made = tuple(_rule(document, (*place, "rules", at)) for at in range(len(step.rules or ())))
        registry.add_rules(step.between[0], step.between[1], made, _origin(document, (*place, "between")))
    resource = Resource(registry)
    try:
        pipeline_of(resource)
    except RegistryError as error:
        error.origin = error.origin or _origin(document, ("steps",))
        raise
    return resource


def _rule(document: Document, place: Place) -> Rule:
    entry = dig(document.value, *place)
    if not isinstance(entry, dict) or len(entry) != 1:
        raise InputError(
            f"{document.where(place)}: a rule is one name with its options under it, "
            "such as `move: {from: spec.a, to: spec.b}`"
        )
    (name,) = entry
    if name not in _RULES:
        raise InputError(f"{document.where(place)}: {_unknown('rule', name, list(_RULES))}")
    options = dict(_validated(_RULES[name], document, (*place, name)))
    if values := options.get("values"):
        typed = {document.outline((*place, name, "values", key)).key: new for key, new in values.items()}
        if len(typed) < len(values):
            raise InputError(f"{document.where(place)}: values cannot mix true with 1, or false with 0")
        options["values"] = typed
    origin = _origin(document, place)
    try:
        rule = _called(name, options)
    except RegistryError as error:
        error.origin = origin
        raise
    return replace(rule, origin=origin)


def _called(name: str, options: dict[str, Any]) -> Rule:
    if name == "key":
        return rules.key(options["path"], *options["fields"])
    if name == "inherit":
        return rules.inherit(options["annotation"], options["version"], *options["paths"])
    rule: Rule = getattr(rules, name)(**options)
    return rule


def _validated(model: type[_Model], document: Document, place: Place) -> _Model:
    known = [field.alias or name for name, field in model.model_fields.items()]
    try:
        return model.model_validate(dig(document.value, *place))
    except ValidationError as error:
        # A misspelt option is also a missing one, and the spelling is the cause.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    at = (*place, *problem["loc"])
    if problem["type"] == "extra_forbidden":
        reason = _unknown("option", str(at[-1]), known)
    elif problem["type"] == "missing":
        reason = f"{render(place) or 'a rules file'} needs `{at[-1]}`"
    elif problem["type"] == "model_type":
        reason = f"{render(at)} must be a mapping of {', '.join(known)}"
    else:
        reason = f"{render(at)} cannot be {show(problem['input'])}: {problem['msg'].lower()}"
    raise InputError(f"{document.where(at)}: {reason}")


def _unknown(what: str, name: str, known: list[str]) -> str:
    nearest = get_close_matches(name.lower(), known, n=1)
    hint = f"the nearest is {nearest[0]}" if nearest else f"use {', '.join(known)}"
    return f"unknown {what} {show(name)}; {hint}"


def _origin(document: Document, place: Place) -> Origin:
    return Origin(document.source, document.outline(place).line)
