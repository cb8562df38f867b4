"""CEL cannot be evaluated offline, so a generated object may be one that a rule keeps out."""

from crdbridge_converters.schema.cel_text import CelRule, rules_of
from crdbridge_converters.schema.field_paths import path_of
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import Path, render, walk
from crdbridge_converters.values import Object


def guard_of(schema: Schema, obj: Object, refused: str | None) -> str | None:
    """A rule about the refused field. If the refusal names none, about any field of the shrunk object."""
    paths = [path_of(schema, place) for place, _ in walk(obj) if place[:1] != ("metadata",)]
    suspects = [path for path in paths if refused and _is_at_or_under(render(path), refused)]
    if not suspects:
        parents = {path[:-1] for path in paths if path}
        suspects = [path for path in paths if path not in parents]
    for path in suspects:
        if rule := _rule_about(schema, path):
            return rule.text
    return None


def _is_at_or_under(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))


def _rule_about(schema: Schema, path: Path) -> CelRule | None:
    """A rule on the field, or on a parent if it mentions every name from there down."""
    for depth in range(len(path) + 1):
        names = [segment for segment in path[depth:] if isinstance(segment, str)]
        for rule in rules_of(schema.at(path[:depth]) or ANYTHING):
            if rule.runs_on_create and all(map(rule.mentions, names)):
                return rule
    return None
