"""Suggestions that repeat in several places, as one `under`."""

from collections import defaultdict

from crdbridge.scaffold.rule_call import RuleCall, Suggestion
from crdbridge_converters.schema.paths import Path

FEWEST_RULES = 3


def grouped(suggestions: list[Suggestion]) -> list[Suggestion]:
    """Each `under` goes last, so it takes only rules that no later rule depends on."""
    places: defaultdict[str, dict[int, Path]] = defaultdict(dict)
    relative: dict[str, tuple[str, RuleCall]] = {}
    for index, rule in _independent(suggestions).items():
        if prefix := _prefix_of(rule):
            inner = suggestions[index].remark, rule.without_prefix(len(prefix))
            places[repr(inner)][index] = prefix
            relative[repr(inner)] = inner
    by_places: defaultdict[tuple[Path, ...], list[str]] = defaultdict(list)
    for key, found in places.items():
        by_places[tuple(found.values())].append(key)
    groups, taken = [], set[int]()
    for prefixes, keys in by_places.items():
        if len(prefixes) > 1 and len(prefixes) * len(keys) >= FEWEST_RULES:
            remarks, rules = zip(*(relative[key] for key in keys), strict=True)
            remark = " ".join([f"In {len(prefixes)} places:", *dict.fromkeys(remarks)])
            groups.append(Suggestion(remark, RuleCall("under", {"paths": list(prefixes)}, rules=rules)))
            taken.update(*(places[key] for key in keys))
    return [each for index, each in enumerate(suggestions) if index not in taken] + groups


def _independent(suggestions: list[Suggestion]) -> dict[int, RuleCall]:
    """By position, the rules whose paths no later rule names, enters or contains."""
    found = {}
    later: set[Path] = set()
    above_later: set[Path] = set()
    for index, suggestion in reversed(list(enumerate(suggestions))):
        if rule := suggestion.rule:
            above = {path[:length] for path in rule.paths for length in range(len(path) + 1)}
            if later.isdisjoint(above) and above_later.isdisjoint(rule.paths):
                found[index] = rule
            later.update(rule.paths)
            above_later |= above
    return dict(reversed(found.items()))


def _prefix_of(rule: RuleCall) -> Path:
    """The deepest that leaves each path starting with a field's name."""
    prefix = min(rule.paths, key=len)[:-1]
    while prefix and not all(_is_field_under(prefix, path) for path in rule.paths):
        prefix = prefix[:-1]
    return prefix


def _is_field_under(prefix: Path, path: Path) -> bool:
    return path[: len(prefix)] == prefix and isinstance(path[len(prefix)], str)
