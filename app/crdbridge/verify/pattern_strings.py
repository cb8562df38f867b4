"""Strings that match a Go pattern. Hypothesis reads Python's dialect, so RE2 has the last word."""

import re
import warnings
from functools import lru_cache

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import HypothesisException

from crdbridge_converters.schema.validation import matches

_ALPHABET = "".join(map(chr, range(32, 127))) + "\t\né世"
_EXAMPLES = 30
_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|$)"
    r"|(?P<set>\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\\[pP](?:\{[^}]*\}|.))"
    r"|\\x\{(?P<code>\w+)\}"
    r"|(?P<flags>\(\?[-imsU]+\))"
    r"|(?P<group>\(\?(?:[-imsU]+:|P?<\w+>))"
    r"|(?P<end>\\z|\$)"
    r"|\\.",
    re.DOTALL,
)


def _in_python(pattern: str) -> str:
    def spell(token: re.Match[str]) -> str:
        text = token[token.lastgroup or 0]
        match token.lastgroup:
            case "quoted":
                return re.escape(text)
            case "set":
                # Asking RE2 what is in a set covers POSIX classes and Unicode's with no table of ours.
                members = "".join(char for char in _ALPHABET if matches(text, char))
                return f"[{re.escape(members)}]" if members else text
            case "code":
                return re.escape(chr(int(text, 16)))
        return {"flags": "", "group": "(?:", "end": r"\Z"}.get(token.lastgroup or "", text)

    return _TOKEN.sub(spell, pattern)


@lru_cache(maxsize=1024)
def matching(pattern: str, seed_: int) -> tuple[str, ...]:
    """Candidates, which the caller validates. Empty if the pattern cannot be read."""
    drawn: list[str] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = re.compile(_in_python(pattern), re.ASCII)
            alphabet = "".join(sorted({*_ALPHABET, *compiled.pattern}))

            @seed(seed_)
            @settings(
                max_examples=_EXAMPLES,
                database=None,
                deadline=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
                verbosity=Verbosity.quiet,
            )
            @given(st.from_regex(compiled, fullmatch=True, alphabet=alphabet))
            def draw(text: str) -> None:
                drawn.append(text)

            draw()
    except (re.error, ValueError, HypothesisException):
        return ()
    if "(?i" in pattern:
        drawn += [text.upper() for text in drawn[:3]]
    # Go looks for a pattern anywhere in the string, which a schema's author easily forgets.
    return (*drawn, *(padded for text in drawn[:2] for padded in (f"x{text}", f"{text}x")))
