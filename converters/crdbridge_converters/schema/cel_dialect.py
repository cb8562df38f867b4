"""Rewriting a rule so that the CEL library, written in C++, answers as the apiserver's Go one does."""

import re
from collections.abc import Iterator
from datetime import timedelta

from crdbridge_converters.cel.runtime import Function
from crdbridge_converters.durations import parse_duration
from crdbridge_converters.schema.cel_text import CelRule

_NUMBER = re.compile(r"[0-9][\w.+-]*")
_RENAMED_METHODS = {"substring": "goSubstring", "indexOf": "goIndexOf"}


def _checked_if_text(check: str) -> tuple[str, str]:
    return "(cel.bind(given, dyn(", f"), type(given) == string ? dyn({check}(given)) : given))"


_BRACKETS = {
    "duration": _checked_if_text("goDuration"),
    "timestamp": _checked_if_text("goTimestamp"),
    **dict.fromkeys(("int", "uint", "double"), _checked_if_text("goNumber")),
    # Python cannot return an optional, so these return a list of one or none.
    **dict.fromkeys(("validate", "named"), ("(", ")[?0]")),
}
"""What stands for the brackets of a call, by the function's name."""


def rewritten(rule: CelRule) -> str:
    """It needs the functions of `go_functions`."""
    tokens = ["", *rule.tokens, "", ""]
    written, closers = [], []
    for before, token, after, later in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
        receiver, dot, name = token.rpartition(".")
        if token == "(":
            opener, closer = _BRACKETS.get(before.rpartition(".")[2], ("(", ")"))
            written.append(opener)
            closers.append(closer)
        elif token == ")" and closers:
            written.append(closers.pop())
        elif after == "(" and name in _RENAMED_METHODS:
            written.append(receiver + dot + _RENAMED_METHODS[name])
        elif (name, after, later) == ("getMilliseconds", "(", ")"):
            written.append(f"{receiver}{dot}goMilliseconds")
        elif _NUMBER.fullmatch(token) and token != str(2**63):
            # Kubernetes lets a double be ordered against an int. The least int only compiles beside its sign.
            written.append(f"dyn({token})")
        else:
            written.append(token)
    return " ".join(written)


def _number(text: str) -> str:
    if text != text.strip():
        raise ValueError("a number has no spaces around it")
    return text


def _timestamp(text: str) -> str:
    if text != text.strip().upper():
        raise ValueError("a timestamp is in capitals, with no spaces around it")
    return text


def _substring(text: str, start: int, end: int | None = None) -> str:
    """The library refuses a range that reaches the end of a string that is not ASCII."""
    if not 0 <= start <= (len(text) if end is None else end) <= len(text):
        raise ValueError("the range of the substring is not within the string")
    return text[start:end]


def _index(text: str, part: str, start: int = 0) -> int:
    """The library refuses a start past the end."""
    if start < 0:
        raise ValueError("the index is negative")
    return text.find(part, start)


def go_functions() -> Iterator[Function]:
    yield Function("goDuration(string) string", lambda text: f"{parse_duration(text)}ns")
    yield Function("goNumber(string) string", _number)
    yield Function("goTimestamp(string) string", _timestamp)
    # The library counts only the milliseconds past a whole second.
    yield Function("duration.goMilliseconds() int", lambda span: int(span / timedelta(milliseconds=1)))
    yield Function("timestamp.goMilliseconds() int", lambda time: time.microsecond // 1000)
    yield Function("string.goSubstring(int) string", _substring)
    yield Function("string.goSubstring(int, int) string", _substring)
    yield Function("string.goIndexOf(string) int", _index)
    yield Function("string.goIndexOf(string, int) int", _index)
    yield Function("list.goIndexOf(dyn) int", lambda items, item: items.index(item) if item in items else -1)
