"""Compiling and evaluating CEL. Only this file reads the library's messages, since it has no error types."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from crdbridge_converters.values import Object

MAX_LENGTH = 10_000
_OVER_BUDGET = "Iteration budget exceeded"
_ABSENT = re.compile(
    r"NOT_FOUND: |UNKNOWN: (No value with name|Index error)|.*Applying SELECT to non-message"
)
_NO_OVERLOAD = "UNKNOWN: No matching overloads"
_SIGNATURE = re.compile(r"(?:(string|list|map|duration|timestamp)\.)?([\w.]+)\((.*)\) (\w+)")
_STATUS = re.compile(r"^[A-Z_]+: (ERROR: )?| \[[A-Z_]+\]$")
_POSITION = re.compile(r"<input>:(\d+):(\d+): (.*)")


class CelError(ValueError):
    """An expression does not compile, or fails."""

    def __init__(self, problem: str, position: str = "") -> None:
        super().__init__(f"{problem}, at {position}" if position else problem)
        self.problem = problem


class CannotEvaluate(CelError):
    """A limit of the library stopped it, not anything that CEL defines."""


class NoOverload(CelError):
    """An operator or a function was given a type that it does not take."""


class ReadsAbsent(CelError):
    """It read a variable, a field or an item that is not there."""


@dataclass(frozen=True)
class Function:
    """One written in Python. What it raises is an error of the expression."""

    signature: str
    """With the result's type last, such as `isURL(string) bool`, or `list.indexOf(dyn) int` for a method."""
    call: Callable[..., Any]


class Program:
    def __init__(self, text: str, variables: Mapping[str, str], functions: tuple[Function, ...] = ()) -> None:
        """`variables` has each one's JSON type, or any other word for one of any type. Raises CelError."""
        if len(text) > MAX_LENGTH:
            raise CelError(f"it is longer than {MAX_LENGTH} characters")
        environment = _environment(tuple(sorted(variables.items())), functions)
        try:
            self._compiled = environment.compile(text)
            self.result_type: str = self._compiled.return_type().name().partition("<")[0].lower()
            """As CEL names it, such as `int`, `list` or `dyn`."""
            # Python cannot be given an optional, but it can be given a list of one or none.
            self._is_optional = self.result_type.startswith("optional")
            if self._is_optional:
                self._compiled, self.result_type = environment.compile(f"[?({text}\n)]"), "dyn"
        except (RuntimeError, TypeError, ValueError) as error:
            raise _compile_error(str(error)) from None

    def evaluate(self, variables: Object) -> Any:
        """Raises CelError, or ReadsAbsent."""
        try:
            result = self._compiled.eval(None, variables)
            value = result.plain_value()
        except (RuntimeError, TypeError, ValueError) as error:
            if _OVER_BUDGET in str(error):
                raise CannotEvaluate("it passed its cost limit of 10,000 iterations") from None
            raise CannotEvaluate(_STATUS.sub("", str(error))) from None
        # An error comes as its status, such as `UNKNOWN: divide by zero`. Asking for the type is slow.
        if type(value) is str and ": " in value and result.type().name() == "ERROR":
            if value.startswith(_NO_OVERLOAD):
                raise NoOverload(_STATUS.sub("", value))
            raise (ReadsAbsent if _ABSENT.match(value) else CelError)(_STATUS.sub("", value))
        if self._is_optional:
            if not value:
                raise ReadsAbsent("its result is an empty optional")
            return value[0]
        return value


@cache
def _environment(variables: tuple[tuple[str, str], ...], functions: tuple[Function, ...]) -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_encoders, ext_lists, ext_math, ext_optional, ext_strings

    types = {
        "string": cel.Type.STRING,
        "integer": cel.Type.INT,
        "number": cel.Type.DOUBLE,
        "boolean": cel.Type.BOOL,
    }
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml("extensions: [{name: sets}, {name: two-var-comprehensions}]"),
        variables={name: types.get(kind, cel.Type.DYN) for name, kind in variables},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_encoders.ExtEncoders(),
            ext_lists.ExtLists(),
            ext_math.ExtMath(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
            _extension(functions),
        ],
    )


def _extension(functions: tuple[Function, ...]) -> Any:
    from cel_expr_python import cel

    overloads: dict[str, list[Any]] = {}
    for function in functions:
        signature = _SIGNATURE.fullmatch(function.signature)
        assert signature
        receiver, name, arguments, result = signature.groups()
        kinds = filter(None, (result, receiver, *arguments.split(", ")))
        returned, *parameters = (getattr(cel.Type, kind.upper()) for kind in kinds)
        overload = cel.Overload(
            function.signature, returned, parameters, is_member=bool(receiver), impl=function.call
        )
        overloads.setdefault(name, []).append(overload)
    return cel.CelExtension("crdbridge", [cel.FunctionDecl(name, each) for name, each in overloads.items()])


def _compile_error(text: str) -> CelError:
    if found := _POSITION.search(text):
        line, column, problem = found.groups()
        return CelError(problem, f"{'' if line == '1' else f'line {line}, '}column {column}")
    return CelError(_STATUS.sub("", text))
