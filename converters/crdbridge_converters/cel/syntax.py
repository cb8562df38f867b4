"""Parsing an expression and checking its types. Only this file uses the C++ library."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from itertools import permutations
from typing import Any, NamedTuple

from crdbridge_converters.cel import kubernetes
from crdbridge_converters.cel.values import CelError

MAX_LENGTH = 10_000
_EXTENSIONS = (
    "bindings",
    "encoders",
    "lists",
    "math",
    "optional",
    "strings",
    "sets",
    "two-var-comprehensions",
)
_TYPES = {"string": "string", "integer": "int", "number": "double", "boolean": "bool"}
_STAND_INS = {"list": "list<dyn>", "Opaque": "map<bool,bytes>"}
_SIGNATURE = re.compile(r"(?:(string|list|[A-Z]\w+)\.)?(\S+)\((.*)\) ?(.*)")
_STATUS = re.compile(r"^[A-Z_]+: (ERROR: )?| \[[A-Z_]+\]$")
_POSITION = re.compile(r"<input>:(\d+):(\d+): (.*)")


class Signature(NamedTuple):
    name: str
    parameters: list[str]
    is_method: bool
    result: str


def parse_signature(text: str) -> Signature:
    ((receiver, name, parameters, result),) = _SIGNATURE.findall(text)
    return Signature(name, list(filter(None, (receiver, *parameters.split(", ")))), bool(receiver), result)


class Node:
    """A message of CEL's `syntax.proto`, with fields by number. The library gives its tree no other way."""

    def __init__(self, data: bytes) -> None:
        self.fields: defaultdict[int, list[Any]] = defaultdict(list)
        stream = BytesIO(data)
        numbers = varints(stream)
        for tag in numbers:
            # The low bits tell a number (0) from the 8 bytes of a double (1) and from bytes with a length.
            size = 8 if tag & 7 == 1 else next(numbers)
            self.fields[tag >> 3].append(stream.read(size) if tag & 7 else size)

    def nodes(self, number: int) -> list["Node"]:
        return list(map(Node, self.fields[number]))

    def node(self, number: int) -> "Node":
        return Node(b"".join(self.fields[number]))

    def text(self, number: int) -> str:
        return b"".join(self.fields[number]).decode()


def varints(stream: BytesIO) -> Iterator[int]:
    number = shift = 0
    while byte := stream.read(1):
        number, shift = number | (byte[0] & 127) << shift, shift + 7
        if byte[0] < 128:
            yield number
            number = shift = 0


def parse(text: str, variables: dict[str, str]) -> tuple[Node, str]:
    """The tree, with macros expanded, and its type, such as `int`, `list` or `dyn`. Raises CelError."""
    if len(text) > MAX_LENGTH:
        raise CelError(f"it is longer than {MAX_LENGTH} characters")
    environment = _environment(tuple(sorted(variables.items())))
    try:
        checked = environment.compile(text)
    except (RuntimeError, TypeError, ValueError) as error:
        if not (found := _POSITION.search(str(error))):
            raise CelError(_STATUS.sub("", str(error))) from None
        line, column, problem = found.groups()
        raise CelError(f"{problem}, at {'' if line == '1' else f'line {line}, '}column {column}") from None
    # An `Any` holds a `CheckedExpr`, which holds the `Expr`.
    return Node(checked.serialize()).node(2).node(4), checked.return_type().name().partition("<")[0].lower()


@cache
def _environment(variables: tuple[tuple[str, str], ...]) -> Any:
    from cel_expr_python import cel

    def type_of(name: str) -> Any:
        if name.startswith("optional_type"):
            return cel.Type.AbstractType("optional_type", [type_of(name.partition("<")[2][:-1])])
        return cel.Type("dyn" if "|" in name else _STAND_INS.get(name, name))

    # Kubernetes lets numbers of different types be ordered.
    pairs = list(permutations(("int", "uint", "double"), 2))
    orderings = [f"_{sign}_({one}, {other}) bool" for sign in ("<", "<=", ">", ">=") for one, other in pairs]
    overloads = defaultdict(list)
    # The library takes no overload on a type of ours, such as URL, so to it they are all one unusual map.
    added = dict.fromkeys(re.sub(r"\b[A-Z]\w+", "Opaque", text) for text in kubernetes.FUNCTIONS)
    for text in (*added, *orderings):
        name, parameters, is_method, result = parse_signature(text)
        returned, *taken = map(type_of, (result, *parameters))
        overloads[name].append(cel.Overload(text, returned, taken, is_member=is_method))
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(str({"extensions": [{"name": name} for name in _EXTENSIONS]})),
        variables={name: cel.Type(_TYPES.get(kind, "dyn")) for name, kind in variables},
        extensions=[cel.CelExtension("kubernetes", [cel.FunctionDecl(*each) for each in overloads.items()])],
    )
