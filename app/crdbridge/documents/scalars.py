"""What kubectl makes of a YAML scalar, which is neither YAML 1.1 nor 1.2 as Python's libraries have them."""

import base64
import math
import re
from typing import Any

from crdbridge_converters.values import show

TAG = "tag:yaml.org,2002:"


def _spellings(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.title(), word.upper())]


_WORDS: dict[str, Any] = {
    **dict.fromkeys(_spellings("y", "yes", "true", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "false", "off"), False),
    **dict.fromkeys(_spellings("", "~", "null"), None),
    **dict.fromkeys(_spellings(".inf", "+.inf", "-.inf"), math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,3999})")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_PREFIXED = re.compile(r"[-+]?0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_SEPARATOR = re.compile(r"(?<=[0-9])_(?=[0-9])")
_TYPES = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}


def plain(text: str) -> Any:
    """The value of a scalar that has no quotes and no tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = _SEPARATOR.sub("", text) if text[0] == "." else text.replace("_", "")
    if _DECIMAL.fullmatch(digits):
        return int(digits)
    base = 8 if _OCTAL.fullmatch(digits) else 0
    if (base or _PREFIXED.fullmatch(digits)) and -(2**63) <= (whole := int(digits, base)) < 2**64:
        return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl sends `1e3` and `1000.0` as `1000`.
        return int(number) if number.is_integer() and abs(number) <= 2**53 else number
    return text


def tagged(text: str, tag: str) -> Any:
    """The value of a scalar with a tag, such as `!!str`. Raises ValueError."""
    name = tag.removeprefix(TAG)
    if name in ("str", "timestamp", "!"):
        return text
    if name == "binary":
        return base64.b64decode(text).decode()
    if name not in _TYPES:
        raise unknown_tag(tag)
    if type(value := plain(text)) not in _TYPES[name]:
        raise ValueError(f"{show(text)} is not a !!{name}")
    return value


def unknown_tag(tag: str) -> ValueError:
    return ValueError(f"unknown tag {tag.replace(TAG, '!!')}: if it is text, quote it")


def key_text(key: Any) -> str:
    """JSON keys are strings, so `on:` is the key "true". Raises ValueError."""
    if key is None or isinstance(key, dict | list):
        raise ValueError(f"a key cannot be {show(key)}")
    return key if isinstance(key, str) else str(key).lower()
