"""allOf, anyOf, oneOf and not: does what the old schema guarantees satisfy the new ones?"""

from collections.abc import Iterator

from crdbridge_converters.schema.comparison.constraints import tightenings
from crdbridge_converters.schema.comparison.guarantees import Guarantees, branches
from crdbridge_converters.schema.node import ANYTHING, TYPES, types_of
from crdbridge_converters.schema.paths import Every, Segment
from crdbridge_converters.values import Object, same


def newly_required(old: Guarantees, new: Object) -> list[str]:
    before = {str(name) for names in old.all("required") for name in names}
    names = dict.fromkeys(map(str, new.get("required") or ()))
    return [name for name in names if name not in before] if "object" in old.types else []


def unmet(old: Guarantees, new: Object) -> Iterator[str]:
    """The keywords that may refuse a value which the old schema accepted."""
    for keyword, is_met in (("allOf", _all_of), ("anyOf", _any_of), ("oneOf", _one_of), ("not", _not)):
        unchanged = any(same(each, new.get(keyword)) for each in old.all(keyword))
        if new.get(keyword) not in (None, []) and not unchanged and not is_met(old, new):
            yield keyword


def _implies(old: Guarantees, branch: Object) -> bool:
    if not old.types <= types_of(branch) or newly_required(old, branch):
        return False
    if any(change.severity == "error" for change in tightenings(old, branch, ())) or any(unmet(old, branch)):
        return False
    below: dict[Segment, object] = {**(branch.get("properties") or {}), Every.ITEM: branch.get("items")}
    return all(
        _implies(child, raw)
        for segment, raw in below.items()
        if isinstance(raw, dict) and (child := old.child(segment))
    )


def _excludes(old: Guarantees, branch: Object) -> bool:
    """No old value suits the branch, as when it requires a field that is only now declared."""
    lacks = old.types == {"object"} and any(not old.child(name) for name in newly_required(old, branch))
    return lacks or not old.types & types_of(branch)


def _entails(one: Object, other: Object) -> bool:
    return same(one, other) or _implies(Guarantees(ANYTHING, (one,)), other)


def _all_of(old: Guarantees, new: Object) -> bool:
    return all(_implies(old, branch) for branch in branches(new, "allOf"))


def _any_of(old: Guarantees, new: Object) -> bool:
    wanted = branches(new, "anyOf")
    for cases in _case_splits(old):
        if cases and all(_implies_any(old.given(case), wanted) for case in cases):
            return True
    return False


def _case_splits(old: Guarantees) -> Iterator[list[Object]]:
    """Lists of cases. Every old value meets at least one case of each list."""
    yield [{}]
    if old.types != TYPES:
        yield [{"type": name} for name in old.types]
    for part in old.parts:
        yield branches(part, "anyOf")
        yield branches(part, "oneOf")


def _implies_any(old: Guarantees, wanted: list[Object]) -> bool:
    return any(_implies(old, branch) for branch in wanted)


def _one_of(old: Guarantees, new: Object) -> bool:
    possible = [branch for branch in branches(new, "oneOf") if not _excludes(old, branch)]
    if len(possible) == 1 and _implies(old, possible[0]):
        return True
    # A looser branch may match beside another, so the branches must mean the same.
    return any(_mean_the_same(branches(part, "oneOf"), possible) for part in old.parts)


def _mean_the_same(before: list[Object], after: list[Object]) -> bool:
    if not before or len(before) != len(after):
        return False
    return all(any(_entails(old, new) and _entails(new, old) for new in after) for old in before)


def _not(old: Guarantees, new: Object) -> bool:
    banned = new["not"]
    return _excludes(old, banned) or any(_entails(banned, before) for before in old.all("not"))
