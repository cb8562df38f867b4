"""A suggested rule, before it is written as Python or as YAML."""

from dataclasses import dataclass, field, replace
from typing import Any

from crdbridge_converters.schema.paths import Path, render


@dataclass(frozen=True)
class RuleCall:
    name: str
    """Of a function in `crdbridge.rules`. The dicts are by its parameters, in their order."""
    places: dict[str, Path | list[Path]]
    arguments: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    """Those that Python writes with their names."""
    rules: tuple["RuleCall", ...] = ()

    @property
    def paths(self) -> list[Path]:
        listed = [each if isinstance(each, list) else [each] for each in self.places.values()]
        return [path for paths in listed for path in paths]

    @property
    def positional(self) -> dict[str, Any]:
        places = {
            name: list(map(render, each)) if isinstance(each, list) else render(each)
            for name, each in self.places.items()
        }
        return places | self.arguments

    def without_prefix(self, length: int) -> "RuleCall":
        places = {
            name: [path[length:] for path in each] if isinstance(each, list) else each[length:]
            for name, each in self.places.items()
        }
        return replace(self, places=places)


@dataclass(frozen=True)
class Suggestion:
    remark: str
    """It is not escaped."""
    rule: RuleCall | None = None
