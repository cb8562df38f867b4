"""`under`: the same rules in several places."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.base import Rule, When, caller, conditions, parse_path
from crdbridge_converters.schema.paths import Path

MAX_RULES = 10_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Under(Rule):
    """A step never runs it. It takes the rules that this stands for."""

    prefixes: tuple[Path, ...]
    rules: tuple[Rule, ...]

    def expanded(self) -> list[Rule]:
        inner = [each for rule in self.rules for each in rule.expanded()]
        if len(inner) * len(self.prefixes) > MAX_RULES:
            raise RegistryError(f"under stands for more than the limit of {MAX_RULES:,} rules", self.origin)
        return [
            replace(rule.under(prefix), when=self.when + rule.when)
            for prefix in self.prefixes
            for rule in inner
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Together(Under):
    """Several rules that the user wrote as one, so they all have its line."""

    prefixes: tuple[Path, ...] = ((),)

    def expanded(self) -> list[Rule]:
        return [replace(rule, origin=self.origin) for rule in super().expanded()]


def under(paths: str | Sequence[str], *rules: Rule, when: When = None) -> Rule:
    """The rules, with their paths relative to each of `paths`."""
    listed = [paths] if isinstance(paths, str) else paths
    if not isinstance(listed, list | tuple) or not listed:
        raise RegistryError("under needs a list of one or more paths", caller())
    for rule in rules:
        if not isinstance(rule, Rule):
            raise RegistryError(f"under takes rules from crdbridge.rules, not {rule!r}", caller())
    return Under(prefixes=tuple(map(parse_path, listed)), rules=rules, when=conditions(when))
