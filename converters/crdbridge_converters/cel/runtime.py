"""Evaluating CEL. Each node of an expression's tree becomes a function of the variables."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from io import BytesIO
from typing import Any

from crdbridge_converters.cel import kubernetes, standard
from crdbridge_converters.cel.syntax import Node, parse, parse_signature, varints
from crdbridge_converters.cel.values import (
    CannotEvaluate,
    CelError,
    Fields,
    NoOverload,
    ReadsAbsent,
    Type,
    Uint,
    field_named,
    no_overload,
    type_name,
    untyped,
)
from crdbridge_converters.values import Object

Evaluator = Callable[[Object], Any]

MAX_ITERATIONS = 10_000
_BUDGET = "@budget"
"""The variable that counts iterations. No expression can name it."""
_FAILURES = (ValueError, ArithmeticError, LookupError, TypeError, AttributeError, OSError)
"""What Python raises for a function's bad argument. OSError is for a time zone's name."""
_CONSTANTS: dict[int, Callable[[Any], Any]] = {
    1: lambda _: None,
    2: bool,
    3: lambda bits: bits - 2**64 if bits >= 2**63 else bits,
    4: Uint,
    5: lambda data: struct.unpack("<d", data)[0],
    6: bytes.decode,
    7: bytes,
}


class Program:
    def __init__(self, text: str, variables: dict[str, str]) -> None:
        """`variables` has each one's JSON type, or any other word for one of any type. Raises CelError."""
        tree, self.result_type = parse(text, variables)
        self.reads: dict[str, list[tuple[str, ...]]] = {}
        """By variable, each chain of field names that follows it, the longest first."""
        self._variables = variables
        self._bound: list[str] = []
        self._evaluate = self._compile(tree)

    def evaluate(self, variables: Object) -> Any:
        """The variables' values come from `values.typed`. Raises CelError."""
        try:
            return self._evaluate({**variables, _BUDGET: iter(range(MAX_ITERATIONS))})
        except CelError:
            raise
        except _FAILURES as error:
            raise CelError(str(error)) from None

    def _compile(self, tree: Node, selected: tuple[str, ...] = ()) -> Evaluator:
        """`selected` are the fields that are then read from its value."""
        kind = max(tree.fields)
        node = tree.node(kind)
        if kind == 3:
            ((number, (raw,)),) = node.fields.items()
            constant = _CONSTANTS[number](raw)
            return lambda _: constant
        if kind == 4:
            return self._name(node.text(1), selected)
        if kind == 5:
            name = node.text(2)
            holder = self._compile(node.node(1), (field_named(name), *selected))
            if node.fields[3]:
                return lambda scope: bool(standard.find(holder(scope), name))
            return lambda scope: standard.select(holder(scope), name)
        return {6: self._call, 7: self._list, 8: self._map, 9: self._loop}[kind](node)

    def _name(self, name: str, selected: tuple[str, ...]) -> Evaluator:
        if name not in self._bound:
            if name not in self._variables:
                named = Type(name.removeprefix("google.protobuf.").lower())
                return lambda _: named
            self.reads.setdefault(name, []).append(selected)

        def read(scope: Object) -> Any:
            if name not in scope:
                raise ReadsAbsent(f"no value for {name}")
            if isinstance(value := scope[name], Exception):
                raise value
            return value

        return read

    def _call(self, node: Node) -> Evaluator:
        name = node.text(2)
        arguments = [self._compile(each) for each in node.nodes(1) + node.nodes(3)]
        if name in _LAZY:
            lazy = _LAZY[name]
            return lambda scope: lazy(scope, *arguments)
        if name not in _overloads():
            raise CelError(f"the function {name} is not supported")

        def call(scope: Object) -> Any:
            values = [argument(scope) for argument in arguments]
            try:
                return _overload(name, *map(type, values))(*values)
            except NoOverload:
                # A field with a format still serves as its string, wherever its type does not fit.
                values = list(map(untyped, values))
                return _overload(name, *map(type, values))(*values)

        return call

    def _list(self, node: Node) -> Evaluator:
        optional = set(varints(BytesIO(b"".join(node.fields[2]))))
        items = [self._entry(each, index in optional) for index, each in enumerate(node.nodes(1))]
        return lambda scope: [value for item in items for value in item(scope)]

    def _map(self, node: Node) -> Evaluator:
        if node.text(1):
            raise CelError(f"a message such as {node.text(1)} cannot be built")
        entries = [
            (self._compile(each.node(3)), self._entry(each.node(4), bool(each.fields[5])))
            for each in node.nodes(2)
        ]
        return lambda scope: {untyped(key(scope)): value for key, entry in entries for value in entry(scope)}

    def _entry(self, node: Node, is_optional: bool) -> Evaluator:
        """Gives an optional. An entry that is marked `?` is one already."""
        value = self._compile(node)
        return (lambda scope: _expect(tuple, value(scope))) if is_optional else lambda scope: (value(scope),)

    def _loop(self, node: Node) -> Evaluator:
        """What every macro expands to: it updates an accumulator for each item, while a condition holds."""
        first, second, accumulator = node.text(1), node.text(8), node.text(3)
        looped, start = self._compile(node.node(2)), self._compile(node.node(4))
        self._bound += (first, second, accumulator)
        goes_on, step, result = (self._compile(node.node(number)) for number in (5, 6, 7))
        del self._bound[-3:]

        def loop(outer: Object) -> Any:
            whole = looped(outer)
            scope = {**outer, accumulator: _attempt(start, outer)}
            for key, value in _entries(whole):
                if next(scope[_BUDGET], None) is None:
                    raise CannotEvaluate(f"it passed its cost limit of {MAX_ITERATIONS:,} iterations")
                scope[first], scope[second] = key if second or not isinstance(whole, list) else value, value
                if not goes_on(scope):
                    break
                scope[accumulator] = _attempt(step, scope)
            return result(scope)

        return loop


def _entries(whole: Any) -> Iterator[tuple[Any, Any]]:
    """Go takes a map's keys in any order. Here they are sorted, so that replicas agree."""
    if isinstance(whole, dict | Fields):
        return ((key, whole[key]) for key in sorted(whole))
    return enumerate(_expect(list, whole))


def _expect(kind: type, value: Any) -> Any:
    if not isinstance(value, kind):
        raise no_overload(type_name(kind), type(value))
    return value


def _attempt(evaluator: Evaluator, scope: Object) -> Any:
    """The value, or the error, which counts only if the result depends on it."""
    try:
        return evaluator(scope)
    except _FAILURES as error:
        return error


def _decide(decisive: bool, scope: Object, *operands: Evaluator) -> bool:
    """Either operand of `||` or `&&` can decide, even if the other fails."""
    outcomes = []
    for operand in operands:
        if (outcome := _attempt(operand, scope)) is decisive:
            return bool(outcome)
        outcomes.append(outcome)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
        _expect(bool, outcome)
    return not decisive


def _insert(scope: Object, into: Evaluator, *given: Evaluator) -> Any:
    """For `transformMap`, which gives a key and a value, and `transformMapEntry`, which gives a map."""
    result, values = into(scope), [each(scope) for each in given]
    for key, value in [values] if len(values) == 2 else values[0].items():
        if untyped(key) in result:
            raise CelError("insert failed: the key already exists")
        result[untyped(key)] = value
    return result


_LAZY: standard.Table = {
    "_||_": partial(_decide, True),
    "_&&_": partial(_decide, False),
    "_?_:_": lambda scope, test, one, other: one(scope) if _expect(bool, test(scope)) else other(scope),
    "@not_strictly_false": lambda scope, test: _attempt(test, scope) is not False,
    "or": lambda scope, one, other: _expect(tuple, one(scope)) or other(scope),
    "orValue": lambda scope, one, other: (_expect(tuple, one(scope)) or (other(scope),))[0],
    "cel.@mapInsert": _insert,
}
"""Those that evaluate their arguments themselves."""


@cache
def _overloads() -> dict[str, list[tuple[list[set[str]], Callable[..., Any]]]]:
    """By name: the types that each parameter takes, and the function."""
    found = defaultdict(list)
    for text, function in (standard.FUNCTIONS | kubernetes.FUNCTIONS).items():
        name, parameters, _, _ = parse_signature(text)
        taken = [set(each.lower().rstrip("?").split("|")) for each in parameters]
        found[name].append((taken, function))
        if text.endswith("?)"):
            found[name].append((taken[:-1], function))
    return found


@cache
def _overload(name: str, *kinds: type) -> Callable[..., Any]:
    for taken, function in _overloads()[name]:
        pairs = zip(taken, kinds, strict=False)
        if len(taken) == len(kinds) and all(names & {"dyn", type_name(kind)} for names, kind in pairs):
            return function
    raise no_overload(name, *kinds)
