"""Making rules from a list of them in a rules file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from crdbridge.documents.reading import Document
from crdbridge.loader.rules_definitions import MAX_NESTING
from crdbridge.loader.rules_models import USE, keys_of, rule_forms, unknown, validated
from crdbridge_converters.errors import InputError, Origin, RegistryError
from crdbridge_converters.rules.base import Rule
from crdbridge_converters.rules.expression import PlacedText
from crdbridge_converters.rules.under import MAX_RULES
from crdbridge_converters.values import Place, dig, show

_EXPRESSIONS = ("when", "up", "down", "expr")


class RuleLists:
    """Each list comes with its `use` and `under` entries replaced by the rules that they stand for."""

    def __init__(self, defined: dict[str, Document]) -> None:
        """Makes every named list, so that a fault shows even in one that nothing uses."""
        self._defined = defined
        self._made: dict[str, list[Rule]] = {}
        self._using: list[str] = []
        self._depth = 0
        for name in defined:
            self._named(name)

    def at(self, document: Document, place: Place) -> list[Rule]:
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
            self._made[name] = self.at(self._defined[name], ("define", name))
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
                arguments[parameter] = self.at(document, at)
            elif parameter in _EXPRESSIONS:
                arguments[parameter] = _placed(document, at)
            elif form.hints[parameter] == Mapping[Any, Any] | None and options[key]:
                arguments[parameter] = _with_typed_keys(document, at)
            else:
                arguments[parameter] = options[key]
        origin = origin_at(document, place)
        try:
            rule = form.call(arguments)
        except RegistryError as error:
            if error.origin is None or error.origin.file != document.source:
                error.origin = origin
            raise
        return replace(rule, origin=origin)


def _placed(document: Document, place: Place) -> Any:
    """An expression, or a mapping of them, each with its own line."""
    value = dig(document.value, *place)
    if isinstance(value, dict):
        return {key: _placed(document, (*place, key)) for key in value}
    return PlacedText(value, origin_at(document, place)) if isinstance(value, str) else value


def _with_typed_keys(document: Document, place: Place) -> dict[Any, Any]:
    """Parsing made every key a string, as JSON needs."""
    mapping = dig(document.value, *place)
    typed = {document.outline((*place, key)).key: value for key, value in mapping.items()}
    if len(typed) < len(mapping):
        raise InputError(f"{document.where(place[:-2])}: {place[-1]} cannot mix true with 1, or false with 0")
    return typed


def origin_at(document: Document, place: Place) -> Origin:
    return Origin(document.source, document.outline(place).line)
