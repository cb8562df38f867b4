"""A CEL expression in a rule. It may read `self`, `item` and `object`."""

from typing import Any

from crdbridge_converters.cel.runtime import Program
from crdbridge_converters.cel.values import CelError, ReadsAbsent, has_own_type, type_name, typed, untyped
from crdbridge_converters.errors import ConversionError, ConverterBug, Origin, RegistryError
from crdbridge_converters.rules.fields import ABSENT
from crdbridge_converters.schema.node import ANYTHING, TYPES, Schema, types_of
from crdbridge_converters.values import NotJson, Object, checked_clone, encode, show

VARIABLES = ("self", "item", "object")
STRING_LITERAL = r"""(?:[rR]"[^"]*"|[rR]'[^']*'|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_MAX_RESULT_BYTES = 3 * 2**19
"""No object in etcd is larger."""
_JSON_TYPES = {
    "int": {"integer"},
    "uint": {"integer"},
    "double": {"number", "integer"},
    "string": {"string"},
    "bool": {"boolean"},
    "list": {"array"},
    "map": {"object"},
}
_FAILURES = (
    "it passed its cost limit",
    "No matching overloads",
    "divide by zero",
    "modulus by zero",
    "overflow",
)
"""CEL's messages may quote a value. These parts of them are known not to."""
_PLAIN = frozenset((str, int, bool))
"""A result of another type may be, or hold, what JSON cannot."""


class PlacedText(str):
    """An expression's text from a rules file, where it may have another line than its rule."""

    origin: Origin

    def __new__(cls, text: str, origin: Origin) -> "PlacedText":
        placed = super().__new__(cls, text)
        placed.origin = origin
        return placed


class Expression:
    def __init__(self, text: str, origin: Origin) -> None:
        """Raises RegistryError."""
        if not isinstance(text, str):
            raise RegistryError(f"a CEL expression is a string, not {text!r}", origin)
        self.text = str(text)
        self.origin = text.origin if isinstance(text, PlacedText) else origin
        self._program = self._compile(None)
        self.reads = self._program.reads
        """By variable, the chains of field names that follow it."""

    def check(self, own: Schema | None, result: Schema | None) -> None:
        """Against the schemas of `self` and of the result, where they are known. Raises RegistryError."""
        found = self._compile(own).result_type
        wanted = types_of(result.raw) if result else TYPES
        if found not in ("dyn", "null", "optional_type") and not _JSON_TYPES.get(found, set()) & wanted:
            raise RegistryError(f"{self} gives {_a(found)}, where {_wanted(wanted)} is needed", self.origin)

    def evaluate(self, values: Object, wanted: frozenset[str] = TYPES) -> Any:
        """ABSENT if it reads what is absent. Raises ConversionError."""
        given = {name: typed(values[name], ANYTHING) for name in self.reads if name in values}
        return self.evaluate_on(given, wanted)

    def evaluate_on(self, given: Object, wanted: frozenset[str]) -> Any:
        """As `evaluate`, for values that all come from `as_cel`."""
        try:
            result = self._program.evaluate(given)
            if type(result) is tuple:
                if not result:
                    return ABSENT
                (result,) = result
            if type(result) not in _PLAIN:
                result = checked_clone(untyped(result, is_result=True))
        except ReadsAbsent:
            return ABSENT
        except CelError as error:
            known = next((f": {each}" for each in _FAILURES if each in str(error)), "")
            reason = f"{self} fails: {str(error)[:300]}"
            raise ConversionError(reason, public=f"{self} fails{known}", origin=self.origin) from None
        except NotJson as error:
            raise self._failure(ConverterBug, f"gives {error}") from None
        if result is None:
            return None
        found = type_name(type(result))
        if wanted.isdisjoint(_JSON_TYPES[found]):
            raise self._failure(ConverterBug, f"gives {_a(found)}, where {_wanted(wanted)} is needed")
        if len(encode(result)) > _MAX_RESULT_BYTES:
            raise self._failure(ConversionError, "passed its cost limit: its result is over 1.5 MiB")
        return result

    def _failure(self, kind: type[ConversionError], reason: str) -> ConversionError:
        return kind.plain(f"{self} {reason}", origin=self.origin)

    def _compile(self, own: Schema | None) -> Program:
        variables = dict.fromkeys(VARIABLES, "any")
        if own and own.type and not own.raw.get("nullable") and not has_own_type(own):
            variables["self"] = own.type
        try:
            return Program(self.text, variables)
        except CelError as error:
            raise RegistryError(f"{self} does not compile: {error}", self.origin) from None

    def __str__(self) -> str:
        return f"the expression {show(self.text)}"


def as_cel(value: Any, schema: Schema | None) -> Any:
    """The value of a variable, with the types that its schema gives."""
    return typed(value, schema or ANYTHING)


def _a(cel_type: str) -> str:
    return f"{'an' if cel_type[0] in 'aeio' else 'a'} {cel_type}"


def _wanted(types: frozenset[str]) -> str:
    return "a JSON value" if types == TYPES else " or ".join(map(_a, sorted(types)))
