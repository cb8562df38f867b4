"""`under`: the same rules in several places."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from crdbridge_converters.errors import RegistryError
from crdbridge_converters.rules.arguments import When, conditions, parse_path, refusal
from crdbridge_converters.rules.base import Rule
from crdbridge_converters.schema.paths import Path

MAX_RULES = 10_000


class Under(Rule):
    """A step never runs it. It takes the rules that this stands for."""

    rules: tuple[Rule, ...]
    prefixes: tuple[Path, ...] = ((),)
    is_one_rule: bool = False
    """The user wrote the rules as one, so they all have its line."""

    def expanded(self) -> list[Rule]:
        inner = [each for rule in self.rules for each in rule.expanded()]
        if len(inner) * len(self.prefixes) > MAX_RULES:
            raise RegistryError(f"under stands for more than the limit of {MAX_RULES:,} rules", self.origin)
        if self.is_one_rule:
            return [replace(rule, origin=self.origin) for rule in inner]
        return [
            replace(rule.under(prefix), when=self.when + rule.when)
            for prefix in self.prefixes
            for rule in inner
        ]


def under(paths: str | Sequence[str], *rules: Rule, when: When = None) -> Rule:
    """The rules, with their paths relative to each of `paths`."""
    listed = [paths] if isinstance(paths, str) else paths
    if not isinstance(listed, list | tuple) or not listed:
        raise refusal("under needs a list of one or more paths")
    for rule in rules:
        if not isinstance(rule, Rule):
            raise refusal(f"under takes rules from crdbridge.rules, not {rule!r}")
    return Under(prefixes=tuple(map(parse_path, listed)), rules=rules, when=conditions(when))


def for_each_path(name: str, paths: str | Sequence[str], rule: Callable[[str], Rule]) -> Rule:
    """For a rule that takes a path, or a list of them."""
    if isinstance(paths, str):
        return rule(paths)
    if not isinstance(paths, list | tuple) or not paths:
        raise refusal(f"{name} needs a path, or a list of one or more")
    return Under(rules=tuple(map(rule, paths)), is_one_rule=True)
