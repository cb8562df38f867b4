"""allOf, anyOf, oneOf and not: does what the old schema guarantees satisfy the new ones?"""

from collections.abc import Iterator

from crdbridge_converters.schema.comparison.constraints import tightenings
from crdbridge_converters.schema.comparison.guarantees import Known, branches
from crdbridge_converters.schema.node import ANYTHING, TYPES, types_of
from crdbridge_converters.schema.paths import Every, Segment
from crdbridge_converters.values import Object, same


def newly_required(old: Known, new: Object) -> list[str]:
    before = {str(name) for names in old.all("required") for name in names}
    names = dict.fromkeys(map(str, new.get("required") or ()))
    return [name for name in names if name not in before] if "object" in old.types else []


def unmet(old: Known, new: Object) -> Iterator[str]:
    """The keywords that may refuse a value which the old schema accepted."""
    for keyword, is_met in (("allOf", _all_of), ("anyOf", _any_of), ("oneOf", _one_of), ("not", _not)):
        unchanged = any(same(each, new.get(keyword)) for each in old.all(keyword))
        if new.get(keyword) not in (None, []) and not unchanged and not is_met(old, new):
            yield keyword


def _implies(old: Known, branch: Object) -> bool:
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


def _excludes(old: Known, branch: Object) -> bool:
    """No old value suits the branch, as when it requires a field that is only now declared."""
    lacks = old.types == {"object"} and any(not old.child(name) for name in newly_required(old, branch))
    return lacks or not old.types & types_of(branch)


def _entails(one: Object, other: Object) -> bool:
    return same(one, other) or _implies(Known(ANYTHING, (one,)), other)


def _all_of(old: Known, new: Object) -> bool:
    return all(_implies(old, branch) for branch in branches(new, "allOf"))


def _any_of(old: Known, new: Object) -> bool:
    wanted = branches(new, "anyOf")
    by_type: list[Object] = [{"type": name} for name in old.types if old.types != TYPES]
    splits: list[list[Object]] = [
        [{}],
        by_type,
        *(branches(part, key) for part in old.parts for key in ("anyOf", "oneOf")),
    ]
    return any(
        cases and all(any(_implies(old.given(case), branch) for branch in wanted) for case in cases)
        for cases in splits
    )


def _one_of(old: Known, new: Object) -> bool:
    possible = [branch for branch in branches(new, "oneOf") if not _excludes(old, branch)]
    if len(possible) == 1 and _implies(old, possible[0]):
        return True
    # A looser branch may match beside another, so the branches must mean the same.
    return any(
        before
        and len(before) == len(possible)
        and all(any(_entails(a, b) and _entails(b, a) for b in possible) for a in before)
        for before in (branches(part, "oneOf") for part in old.parts)
    )


def _not(old: Known, new: Object) -> bool:
    banned = new["not"]
    return _excludes(old, banned) or any(_entails(banned, before) for before in old.all("not"))
