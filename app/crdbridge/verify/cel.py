"""CEL cannot be evaluated offline, so a generated object may be one that a rule keeps out."""

import re

from crdbridge.verify.fields import path_of
from crdbridge_converters.schema.node import ANYTHING, CEL, Schema
from crdbridge_converters.schema.paths import Path, render, walk
from crdbridge_converters.values import Object, dig


def guard_of(schema: Schema, obj: Object, refused: str | None) -> str | None:
    """A rule about the refused field. If the refusal names none, about any field of the shrunk object."""
    paths = [path_of(schema, place) for place, _ in walk(obj) if place[:1] != ("metadata",)]
    named = [path for path in paths if refused and re.match(re.escape(refused) + r"($|[.\[])", render(path))]
    leaves = [path for path in paths if not any(other[: len(path)] == path != other for other in paths)]
    return next((rule for path in named or leaves if (rule := _guard(schema, path))), None)


def _guard(node: Schema, path: Path) -> str | None:
    for depth in range(len(path) + 1):
        names = [segment for segment in path[depth:] if isinstance(segment, str)]
        for entry in node.raw.get(CEL) or ():
            rule = str(dig(entry, "rule"))
            # A rule that compares with the old value does not run on create.
            on_create = "oldSelf" not in rule or dig(entry, "optionalOldSelf")
            if on_create and all(_mentions(rule, name) for name in names):
                return rule
        if depth < len(path):
            node = node.child(path[depth]) or ANYTHING
    return None


def _mentions(rule: str, name: str) -> bool:
    escaped = name.replace("-", "__dash__").replace(".", "__dot__").replace("/", "__slash__")
    return any(re.search(rf"(?<!\w)(__)?{re.escape(word)}(__)?(?!\w)", rule) for word in (name, escaped))
