"""The check that the gate calls: every view of every object, compared, with one finding for each path."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from crdbridge.catalogue import Id
from crdbridge.cluster.api_errors import ApiError, ClusterError
from crdbridge.findings import Finding, covers, waiver_for
from crdbridge.safety import fixes
from crdbridge.safety.proposal import Evidence, Proposal
from crdbridge.safety.time_limit import ConverterHangs, in_time, watched
from crdbridge.safety.views.comparison import Candidate, Mismatch, Views, mismatches
from crdbridge.safety.views.todays_views import LiveViews
from crdbridge.safety.views.value_changes import ABSENT
from crdbridge.state.records import OWNER
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.field_paths import path_of, path_of_error
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import name_of, show

_MOST_PATHS = 500
"""Past that, the rest of an id's mismatches count as one, so that memory is bounded."""
_MOST_NAMES = 1000
OF_VALUES = (Id.VALUE_CHANGES, Id.VALUE_DISAPPEARS, Id.WRITE_CHANGES)


def changed_views(proposal: Proposal, evidence: Evidence) -> Iterator[Finding]:
    old, pipeline, cluster = proposal.old, proposal.pipeline, evidence.cluster
    if old is None or pipeline is None:
        return
    today_carries = OWNER in old.annotations if cluster else evidence.old_converters_carry
    candidate = Candidate(old, proposal.new, pipeline, today_carries)
    tally = _Tally(proposal, evidence.shows_values)
    for example, views in evidence.offline_views:
        shared = {name: view for name, view in views.items() if name in candidate.versions}
        tally.add(_mismatches_in_time(candidate, shared), example)
    unfinished = None
    if evidence.outage:
        message = f"no view was compared, since {evidence.outage}"
        unfinished = proposal.finding(Id.VIEWS_NOT_COMPARED, message, "warning")
    elif cluster and old.has_webhook and old.established and candidate.versions:
        try:
            if refused := watched(lambda: _compare_stored(candidate, tally, evidence)):
                message = f"no view at {', '.join(refused)} was compared: the running webhook gives none"
                yield proposal.finding(Id.VIEWS_NOT_COMPARED, message, "warning")
        except (ClusterError, ConverterHangs) as error:
            unfinished = not_compared(old, error, evidence.shows_values)
    found = list(tally.findings())
    if unfinished:
        again = {(each.id, each.version, each.path) for each in found}
        earlier = evidence.earlier_view_errors
        yield unfinished
        yield from (each for each in earlier if (each.id, each.version, each.path) not in again)
    yield from found


def _compare_stored(candidate: Candidate, tally: "_Tally", evidence: Evidence) -> list[str]:
    """Returns the versions at which the running webhook converted none of the objects."""
    source = LiveViews(evidence.reachable, candidate.old, candidate.versions)
    total, compared = source.count(), set[str]()
    for done, views in enumerate(source, 1):
        if found := _mismatches_in_time(candidate, views):
            obj = next(iter(views.values()))
            if not tally.has_all(found):
                # The apiserver's cache may hold what an earlier release gave.
                found = _mismatches_in_time(candidate, source.read_again(obj))
            tally.add(found, name_of(obj))
        compared.update(views)
        evidence.progress(done, max(done, total))
    return [name for name in candidate.versions if name not in compared] if compared else []


def not_compared(crd: Crd, error: CrdbridgeError, shows_values: bool) -> Finding:
    status = f" (HTTP {error.code})" if isinstance(error, ApiError) else ""
    return Finding.of(
        Id.VIEWS_NOT_COMPARED,
        crd.name,
        f"not every view was compared: {error.text(shows_values)}{status}",
        fix=fixes.as_shell(fixes.command("doctor", crd)) if isinstance(error, ClusterError) else None,
        # Whoever accepts that the objects are not read need not accept again that they are not compared.
        also_waived_by=(Id.OBJECTS_UNREAD.value,) if isinstance(error, ClusterError) else (),
    )


def _mismatches_in_time(candidate: Candidate, views: Views) -> list[Mismatch]:
    return in_time(next(iter(views.values())), mismatches, candidate, views) if views else []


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


class _Tally:
    """Mismatches as findings: one for each path, which names the first object and counts them all."""

    def __init__(self, proposal: Proposal, shows_values: bool) -> None:
        self._proposal, self._shows_values = proposal, shows_values
        self._groups: dict[_Key, _Group] = {}

    def has_all(self, found: list[Mismatch]) -> bool:
        """Has an earlier object shown each of these?"""
        return all(self._key(each) in self._groups for each in found)

    def add(self, found: list[Mismatch], example: Any) -> None:
        """One object's. `example` is its name or, if it was generated, the object itself."""
        for key, mismatch in {self._key(each): each for each in reversed(found)}.items():
            group = self._groups.setdefault(key, _Group(mismatch, example))
            group.objects += 1
            is_named = isinstance(example, str) and group.objects <= _MOST_NAMES
            if is_named and key.id == Id.OBJECT_UNCONVERTIBLE:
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
        old = self._proposal.live
        if change := mismatch.change:
            schema = old.versions[mismatch.changed_at or mismatch.version].schema
            path = render(path_of(schema, change.place))
            key = _Key(mismatch.id, mismatch.version, path, change.is_of_zero_value)
        else:
            assert mismatch.error
            source = mismatch.error.versions[0] if mismatch.error.versions else old.storage
            schema = old.versions.get(source, old.versions[old.storage]).schema
            key = _Key(mismatch.id, mismatch.version, path_of_error(schema, mismatch.error.public_path))
        if key not in self._groups and len(self._groups) >= _MOST_PATHS:
            return key._replace(path=None)
        return key

    def _finding(self, key: _Key, group: _Group) -> Finding:
        zero = ", which is only a zero value" if key.is_of_zero_value else ""
        finding = self._proposal.finding(
            key.id,
            f"{_described(group.first, self._shows_values)}{zero} (objects: {group.objects})",
            version=key.version,
            path=key.path,
            object=group.example,
            counted_objects=frozenset(group.unconvertible),
        )
        also = []
        if key.id in OF_VALUES:
            also += [id for id, path in self._schema_changes if covers(f"{key.id}:{path}", finding)]
        if key.is_of_zero_value:
            also.append(Id.ZERO_VALUES)
        fix = f"mend the release, or accept this with --allow {waiver_for(finding)}"
        return finding.model_copy(update={"fix": fix, "also_waived_by": tuple(also)})

    @cached_property
    def _schema_changes(self) -> list[tuple[str, str]]:
        """Ids and paths. Whoever accepts a change of a schema accepts what it does to the values there."""
        old, new, found = self._proposal.live, self._proposal.new, []
        for version in old.versions.keys() & new.versions.keys():
            for change in changes(old.versions[version].schema, new.versions[version].schema):
                ids = [change.kind, Id.OBJECT_PRUNED] if change.loses_data else [change.kind]
                # At the root, it would cover every value of every object.
                found += [(str(id), render(change.path)) for id in ids if change.path]
        return found


def _described(mismatch: Mismatch, shows_values: bool) -> str:
    """At most the one value at fault is quoted, and never a list or an object."""
    writing = f"writing it back unedited at {mismatch.version} would"
    is_write = mismatch.id == Id.WRITE_CHANGES
    if mismatch.error:
        cause = mismatch.error.cause(shows_values)
        return f"{writing} fail: {cause}" if is_write else f"converts today, and would fail: {cause}"
    assert mismatch.change
    before, after = _quoted(mismatch.change.before), _quoted(mismatch.change.after)
    if is_write:
        values = f" from {before} to {after}" if shows_values else ""
        return f"{writing} change this field of {mismatch.changed_at}{values}"
    if shows_values:
        return f"is {before} today, and would be {after}"
    return "would lose what it has today" if mismatch.change.is_loss else "would have another value"


def _quoted(value: Any) -> str:
    if value is ABSENT:
        return "absent"
    if isinstance(value, list) and value:
        return f"a list of {len(value)}"
    return "an object" if isinstance(value, dict) and value else show(value)
