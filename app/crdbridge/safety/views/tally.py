"""Mismatches as findings: one for each path, which names the first object and counts them all."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crdbridge.catalogue import Id
from crdbridge.findings import Finding, waiver_for
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.views.comparison import Mismatch
from crdbridge.safety.views.value_changes import ABSENT
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.field_paths import path_of, path_of_error
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import show

_MOST_PATHS = 500
"""Past that, the rest of an id's mismatches count as one, so that memory is bounded."""
_MOST_NAMES = 1000


class _Key(NamedTuple):
    id: Id
    version: str
    path: str | None
    is_of_zero_value: bool = False


@dataclass
class _Group:
    first: Mismatch
    example: Any
    objects: int = 0
    unconvertible: set[str] = field(default_factory=set)


class Tally:
    def __init__(self, proposal: Proposal) -> None:
        self._proposal = proposal
        self._groups: dict[_Key, _Group] = {}

    def has_all(self, found: list[Mismatch]) -> bool:
        """Has an earlier object shown each of these?"""
        return all(self._key(each) in self._groups for each in found)

    def add(self, found: list[Mismatch], example: Any) -> None:
        """One object's. `example` is its name or, if it was generated, the object itself."""
        for key, mismatch in {self._key(each): each for each in reversed(found)}.items():
            group = self._groups.setdefault(key, _Group(mismatch, example))
            group.objects += 1
            if (
                key.id == Id.OBJECT_UNCONVERTIBLE
                and isinstance(example, str)
                and group.objects <= _MOST_NAMES
            ):
                group.unconvertible.add(example)

    def findings(self) -> Iterator[Finding]:
        """Those of zero values come last."""
        order = sorted(
            self._groups,
            key=lambda key: (key.is_of_zero_value, list(Id).index(key.id), key.version, key.path or ""),
        )
        for key in order:
            yield self._finding(key, self._groups[key])
        if zeros := sum(key.is_of_zero_value for key in order):
            message = (
                f"{zeros} of the {len(order)} differences are only between an absent field and a zero value"
            )
            fix = f"if your clients treat the two alike, as Go's structs do: --allow {Id.ZERO_VALUES}"
            yield self._proposal.finding(Id.ZERO_VALUES, message, fix=fix)

    def _key(self, mismatch: Mismatch) -> _Key:
        old = self._proposal.old
        assert old
        if change := mismatch.change:
            schema = old.versions[mismatch.changed_at or mismatch.version].schema
            key = _Key(
                mismatch.id, mismatch.version, render(path_of(schema, change.place)), change.is_of_zero_value
            )
        else:
            assert mismatch.error
            source = mismatch.error.versions[0] if mismatch.error.versions else old.storage
            schema = old.versions.get(source, old.versions[old.storage]).schema
            key = _Key(mismatch.id, mismatch.version, path_of_error(schema, mismatch.error.path))
        if key not in self._groups and len(self._groups) >= _MOST_PATHS:
            return key._replace(path=None)
        return key

    def _finding(self, key: _Key, group: _Group) -> Finding:
        zero = ", which is only a zero value" if key.is_of_zero_value else ""
        finding = self._proposal.finding(
            key.id,
            f"{_described(group.first)}{zero} (objects: {group.objects})",
            version=key.version,
            path=key.path,
            object=group.example,
            counted_objects=frozenset(group.unconvertible),
            also_waived_by=(Id.ZERO_VALUES.value,) if key.is_of_zero_value else (),
        )
        return finding.model_copy(
            update={"fix": f"mend the release, or accept this with --allow {waiver_for(finding)}"}
        )


def _described(mismatch: Mismatch) -> str:
    """Objects can hold secrets, so it quotes only the one value at fault, and never a list or an object."""
    writing = f"writing it back unedited at {mismatch.version} would"
    if mismatch.error:
        cause = _cause(mismatch.error)
        return (
            f"{writing} fail: {cause}"
            if mismatch.id == Id.WRITE_CHANGES
            else f"converts today, and would fail: {cause}"
        )
    assert mismatch.change
    before, after = _quoted(mismatch.change.before), _quoted(mismatch.change.after)
    if mismatch.id == Id.WRITE_CHANGES:
        return f"{writing} change this field of {mismatch.changed_at} from {before} to {after}"
    return f"is {before} today, and would be {after}"


def _cause(error: ConversionError) -> str:
    step = f"{error.step}: " if error.step else ""
    return f"{step}{error.reason} ({error.origin})" if error.origin else f"{step}{error.reason}"


def _quoted(value: Any) -> str:
    if value is ABSENT:
        return "absent"
    if isinstance(value, list) and value:
        return f"a list of {len(value)}"
    return "an object" if isinstance(value, dict) and value else show(value)
