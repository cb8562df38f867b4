"""`Resource`: a CRD and the steps between its versions."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from crdbridge.documents.reading import read_crd
from crdbridge_converters.calling import Function, origin_of
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import ConversionError, InputError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry
from crdbridge_converters.rules.base import Rule, caller
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import NotJson, checked_clone

_F = TypeVar("_F", bound=Function)


class Resource:
    """A custom resource's versions, and how to convert between them. Make one with `from_crd`."""

    def __init__(self, registry: Registry, included: Sequence[str] = ()) -> None:
        self._included = included
        self._registry = registry
        self._pipeline: Pipeline | None = None
        self._claim: Resource | None = None

    @classmethod
    def from_crd(cls, crd: dict[str, Any] | str | os.PathLike[str], *, carry: bool = True) -> "Resource":
        """`crd` is a dict, or a path relative to the calling file. `carry=False` writes no annotations."""
        origin = caller(skip=1)
        if not isinstance(crd, dict):
            return cls(Registry(read_crd(Path(origin.file).parent / crd), carry))
        try:
            return cls(Registry(Crd(checked_clone(crd)), carry))
        except (NotJson, InputError) as error:
            raise InputError(f"the CRD cannot be used: {error} ({origin})") from None

    def between(self, first: str, second: str, *rules: Rule) -> None:
        """Add a step whose rules run in order from `first` to `second`, and reversed on the way back."""
        self._registry.add_rules(first, second, rules, caller(skip=1))

    def converter(self, source: str, target: str) -> Callable[[_F], _F]:
        """Decorate a function that changes a `source` object in place, or returns a new one."""
        declared = caller(skip=1)

        def register(function: _F) -> _F:
            self._registry.add_function(source, target, function, origin_of(function) or declared)
            return function

        return register

    def convert(self, obj: dict[str, Any], version: str) -> dict[str, Any]:
        """A new dict at `version`, such as "v1". Raises ConversionError."""
        try:
            copy = checked_clone(obj)
        except NotJson as error:
            raise ConversionError(f"the object holds {error}", render(error.place)) from None
        if not isinstance(copy, dict):
            raise ConversionError(f"an object is a dict, not a {type(obj).__name__}")
        of_its_kind = (each for each in with_claim(self) if each._registry.crd.kind == copy.get("kind"))
        pipeline = pipeline_of(next(of_its_kind, self))
        return pipeline.convert(copy, version.removeprefix(f"{pipeline.crd.group}/"))


def registry_of(resource: Resource) -> Registry:
    """For crdbridge itself: a function, so that `Resource` has no public member beyond its manual."""
    return resource._registry


def with_claim(resource: Resource) -> list[Resource]:
    """An XRD's claim is converted by the same steps as its composite resource."""
    registry = resource._registry
    if registry.crd.claim is None:
        return [resource]
    if resource._claim is None or resource._claim._registry.revision != registry.revision:
        of_claim = Registry(registry.crd.claim, registry.carry)
        of_claim.steps, of_claim.revision = registry.steps, registry.revision
        resource._claim = Resource(of_claim, resource._included)
    return [resource, resource._claim]


def files_included_by(resource: Resource) -> Sequence[str]:
    """Those that its rules file includes, at any depth."""
    return resource._included


def pipeline_of(resource: Resource) -> Pipeline:
    """The resource compiled against its own file. Raises RegistryError if its steps are unfit."""
    if resource._pipeline is None or resource._pipeline.revision != resource._registry.revision:
        resource._pipeline = Pipeline(resource._registry)
    return resource._pipeline
