"""Naming a list's items, so that they are found again after a reorder, an insert or a delete."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from crdbridge_converters.carry.entry import Selector
from crdbridge_converters.schema.paths import walk
from crdbridge_converters.values import Place, canonical, encode

_COMMON = 32


def identities(items: list[Any], keys: Sequence[str]) -> list[bytes] | None:
    """Each item's key, if the keys tell all of them apart."""
    if not keys or any(type(item) is not dict for item in items):
        return None
    found = [canonical([item.get(key) for key in keys]) for item in items]
    return found if len(set(found)) == len(found) else None


def selectors(items: list[Any], keys: Sequence[str]) -> list[Selector]:
    if identities(items, keys):
        return [{key: item.get(key) for key in keys} for item in items]
    numbered = insertions(items)
    twins = Counter(content for content, _ in numbered)
    return [[content, nth, twins[content]] for content, nth in numbered]


def insertions(items: list[Any]) -> list[list[str | int]]:
    seen: Counter[str] = Counter()
    numbered: list[list[str | int]] = []
    for item in items:
        content = sha256(canonical(item, nulls=False)).hexdigest()[:16]
        numbered.append([content, seen[content]])
        seen[content] += 1
    return numbered


def pair(original: list[Any], returned: list[Any], keys: Sequence[str]) -> dict[int, int]:
    """Which returned item each original one became. A function may have sorted, dropped or added some."""
    before, after = identities(original, keys), identities(returned, keys)
    if before and after:
        index = {identity: at for at, identity in enumerate(after)}
        pairs = {at: index[identity] for at, identity in enumerate(before) if identity in index}
    else:
        pairs = _by_shared_leaves(original, returned)
    taken = set(pairs.values())
    unpaired_before = [at for at in range(len(original)) if at not in pairs]
    unpaired_now = [at for at in range(len(returned)) if at not in taken]
    if len(unpaired_before) == len(unpaired_now):
        # They were respelled past recognition, and kept their order.
        pairs.update(zip(unpaired_before, unpaired_now, strict=True))
    return pairs


def _by_shared_leaves(original: list[Any], returned: list[Any]) -> dict[int, int]:
    """The pairs that share the most leaves go first, and of those the ones that did not move."""
    wholes, leaves = defaultdict(list), [_leaves(item) for item in original]
    holders: defaultdict[tuple[Place, bytes], list[int]] = defaultdict(list)
    for at, item_leaves in enumerate(leaves):
        wholes[item_leaves].append(at)
        for leaf in item_leaves:
            holders[leaf].append(at)
    ranked = []
    for to, item in enumerate(returned):
        own = _leaves(item)
        # A leaf that many items share tells nothing, and would make this quadratic.
        candidates = {at for leaf in own if len(holders[leaf]) <= _COMMON for at in holders[leaf]}
        candidates.update(wholes[own][:_COMMON], range(to, min(to + 1, len(original))))
        ranked += [(-shared, abs(at - to), at, to) for at in candidates if (shared := len(own & leaves[at]))]
    pairs: dict[int, int] = {}
    taken = set()
    for *_, at, to in sorted(ranked):
        if at not in pairs and to not in taken:
            pairs[at] = to
            taken.add(to)
    return pairs


def _leaves(item: Any) -> frozenset[tuple[Place, bytes]]:
    return frozenset((place, encode(value)) for place, value in walk(item) if type(value) not in (dict, list))
