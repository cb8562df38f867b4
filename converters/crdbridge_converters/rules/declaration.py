"""What `only`, `fill` and `key` share: each states a fact about one field."""

from dataclasses import dataclass

from crdbridge_converters.rules.base import Input, Rule, Way, check_same_scope, parse_path
from crdbridge_converters.schema.paths import Every, Path


@dataclass(frozen=True, eq=False, kw_only=True)
class Declaration(Rule):
    path: Path

    def inputs(self, way: Way) -> list[Input]:
        return [Input(self.path)] if way.source == self.version else []

    def declared_fields(self) -> list[Path]:
        return [self.path]


def parse_field(text: str) -> Path:
    """To name every item is to name the list."""
    path = parse_path(text)
    while path[1:] and isinstance(path[-1], Every):
        path = path[:-1]
    check_same_scope(path)
    return path
