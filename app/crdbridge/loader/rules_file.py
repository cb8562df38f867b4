"""The rules file: `between` and its rules as YAML. Reading one never runs code."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from crdbridge.documents.reading import SUFFIXES, Document, read_crd, read_documents
from crdbridge.loader.resource import Resource, pipeline_of
from crdbridge.loader.rules_models import (
    USE,
    DefinitionsModel,
    FileModel,
    StepModel,
    keys_of,
    rule_forms,
    unknown,
    validated,
)
from crdbridge_converters.errors import InputError, Origin, RegistryError
from crdbridge_converters.registry import Registry
from crdbridge_converters.rules.base import Rule
from crdbridge_converters.rules.expression import PlacedText
from crdbridge_converters.rules.under import MAX_RULES
from crdbridge_converters.values import Place, dig, show

MAX_NESTING = 32
_EXPRESSIONS = ("when", "up", "down", "expr")


def rules_among(documents: list[Document]) -> list[Document]:
    """Those that describe a resource and, if there are any, those with definitions for them."""
    if not any(map(_is_resource, documents)):
        return []
    return [document for document in documents if _is_resource(document) or _is_definitions(document)]


def _is_resource(document: Document) -> bool:
    """Chart values and CI pipelines may have one of the two keys, but not in this shape."""
    value = document.value
    return "kind" not in value and (
        isinstance(value.get("crd"), str) or bool(dig(value, "steps", 0, "between"))
    )


def _is_definitions(document: Document) -> bool:
    """Does it have `define` or `include`, and nothing else?"""
    return bool(document.value) and document.value.keys() <= DefinitionsModel.model_fields.keys()


def resources_in(documents: list[Document]) -> list[tuple[Resource, str]]:
    """The checked resources that the documents of one rules file describe, each with its line."""
    file = _RulesFile(documents)
    return [(file.resource(each), each.where()) for each in documents if not _is_definitions(each)]


class _RulesFile:
    """Its documents share named lists of rules with each other, and with every file that they include."""

    def __init__(self, documents: list[Document]) -> None:
        self._defined: dict[str, Document] = {}
        """By the name of a list, the document that defines it."""
        self._included: dict[str, str] = {}
        """By its real path, each included file."""
        self._made: dict[str, list[Rule]] = {}
        self._using: list[str] = []
        self._depth = 0
        for document in documents:
            self._add(document, (document.source,))
        # Every named list is made, so that a fault shows even in one that nothing uses.
        for name in self._defined:
            self._named(name)

    def resource(self, document: Document) -> Resource:
        file = validated(FileModel, document, ())
        try:
            registry = Registry(read_crd(Path(document.source).parent / file.crd), file.carry)
        except (InputError, ValueError) as error:
            raise InputError(f"{error} ({_origin_at(document, ('crd',))})") from None
        for index in range(len(file.steps or ())):
            place = ("steps", index)
            low, high = validated(StepModel, document, place).between
            rules = tuple(self._rules_at(document, (*place, "rules")))
            registry.add_rules(low, high, rules, _origin_at(document, (*place, "between")))
        resource = Resource(registry, list(self._included.values()))
        try:
            pipeline_of(resource)
        except RegistryError as error:
            error.origin = error.origin or _origin_at(document, ("steps",))
            raise
        return resource

    def _add(self, document: Document, including: tuple[str, ...]) -> None:
        if "kind" in document.value:
            raise InputError(
                f"{document.where()}: this is a {show(document.value['kind'])}, not a rules file, "
                "which has `crd` and `steps`"
            )
        is_resource = not document.value.keys().isdisjoint({"crd", "steps"})
        has_definitions = not document.value.keys().isdisjoint(DefinitionsModel.model_fields)
        model = DefinitionsModel if has_definitions and not is_resource else FileModel
        content = validated(model, document, ())
        for index, name in enumerate(content.include or ()):
            self._include(name, document.where(("include", index)), including)
        for name in content.define or ():
            if first := self._defined.get(name):
                raise InputError(
                    f"{document.where(('define', name))}: {show(name)} is already defined, "
                    f"at {first.where(('define', name))}"
                )
            self._defined[name] = document

    def _include(self, name: str, where: str, including: tuple[str, ...]) -> None:
        """`including` is the chain of files that led here."""
        path = _file_in(Path(including[-1]).parent, name, where)
        real = os.path.realpath(path)
        if real in map(os.path.realpath, including):
            chain = " -> ".join(Path(file).name for file in (*including, path))
            raise InputError(f"{where}: a file cannot include itself: {chain}")
        if len(including) > MAX_NESTING:
            raise InputError(f"{where}: includes nest deeper than the limit of {MAX_NESTING}")
        if real in self._included:
            return
        self._included[real] = path
        for document in read_documents(path):
            self._add(document, (*including, path))

    def _rules_at(self, document: Document, place: Place) -> list[Rule]:
        """A list, with its `use` and `under` entries replaced by the rules that they stand for."""
        if self._depth > MAX_NESTING:
            raise InputError(f"{document.where(place)}: rules nest deeper than the limit of {MAX_NESTING}")
        self._depth += 1
        found: list[Rule] = []
        for index in range(len(dig(document.value, *place) or ())):
            found += self._entry(document, (*place, index))
            if len(found) > MAX_RULES:
                raise InputError(
                    f"{document.where((*place, index))}: this list stands for more than the limit of "
                    f"{MAX_RULES:,} rules"
                )
        self._depth -= 1
        return found

    def _entry(self, document: Document, place: Place) -> list[Rule]:
        entry = dig(document.value, *place)
        if not isinstance(entry, dict) or len(entry) != 1:
            raise InputError(
                f"{document.where(place)}: a rule is one name with its options under it, "
                "such as `move: {from: spec.a, to: spec.b}`"
            )
        (name,) = entry
        if name == USE:
            self._check_use(entry[USE], document.where(place))
            return self._named(entry[USE])
        if name not in rule_forms():
            raise InputError(f"{document.where(place)}: {unknown('rule', name, [*rule_forms(), USE])}")
        return self._rule(document, place, name).expanded()

    def _check_use(self, name: Any, where: str) -> None:
        if not isinstance(name, str):
            raise InputError(f"{where}: `use` takes the name of a list under `define`, not {show(name)}")
        if not self._defined:
            raise InputError(f"{where}: {show(name)} is not defined: add it under `define`, or `include` it")
        if name not in self._defined:
            raise InputError(f"{where}: {unknown('list of rules', name, list(self._defined))}")
        if name in self._using:
            chain = " -> ".join(map(show, [*self._using[self._using.index(name) :], name]))
            raise InputError(f"{where}: a list of rules cannot use itself: {chain}")

    def _named(self, name: str) -> list[Rule]:
        if name not in self._made:
            self._using.append(name)
            self._made[name] = self._rules_at(self._defined[name], ("define", name))
            self._using.pop()
        return self._made[name]

    def _rule(self, document: Document, place: Place, name: str) -> Rule:
        form, options = rule_forms()[name], dig(document.value, *place, name)
        given = validated(form.model, document, (*place, name)).model_fields_set
        arguments: dict[str, Any] = {}
        for parameter in sorted(given):
            (key,) = options.keys() & keys_of(parameter)
            at = (*place, name, key)
            if form.hints[parameter] is Rule:
                arguments[parameter] = self._rules_at(document, at)
            elif parameter in _EXPRESSIONS:
                arguments[parameter] = _placed(document, at)
            elif form.hints[parameter] == Mapping[Any, Any] | None and options[key]:
                arguments[parameter] = _with_typed_keys(document, at)
            else:
                arguments[parameter] = options[key]
        origin = _origin_at(document, place)
        try:
            rule = form.call(arguments)
        except RegistryError as error:
            if error.origin is None or error.origin.file != document.source:
                error.origin = origin
            raise
        return replace(rule, origin=origin)


def _file_in(folder: Path, name: str, where: str) -> str:
    refusal = f"{where}: cannot include {show(name)}"
    if "\0" in name or not name.lower().endswith(SUFFIXES):
        raise InputError(f"{refusal}: expected the name of a {', '.join(SUFFIXES)} file")
    path = folder / name
    # Links are followed, not refused: a mounted ConfigMap's files are links to a folder inside the mount.
    leads_out = not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
    if leads_out or Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"{refusal}: an include is a relative path that stays in this file's folder")
    if not os.path.isfile(path):
        raise InputError(f"{refusal}: no such file")
    return str(path)


def _placed(document: Document, place: Place) -> Any:
    """An expression, or a mapping of them, each with its own line."""
    value = dig(document.value, *place)
    if isinstance(value, dict):
        return {key: _placed(document, (*place, key)) for key in value}
    return PlacedText(value, _origin_at(document, place)) if isinstance(value, str) else value


def _with_typed_keys(document: Document, place: Place) -> dict[Any, Any]:
    """Parsing made every key a string, as JSON needs."""
    mapping = dig(document.value, *place)
    typed = {document.outline((*place, key)).key: value for key, value in mapping.items()}
    if len(typed) < len(mapping):
        raise InputError(f"{document.where(place[:-2])}: {place[-1]} cannot mix true with 1, or false with 0")
    return typed


def _origin_at(document: Document, place: Place) -> Origin:
    return Origin(document.source, document.outline(place).line)
