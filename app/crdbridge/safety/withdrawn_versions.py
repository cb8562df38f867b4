"""The values that are only carried for a version that is withdrawn: removed, or no longer served."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from crdbridge.catalogue import Id
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.time_limit import in_time
from crdbridge.state.live_crds import stored_objects
from crdbridge_converters.carry.entry import INCOMPLETE, Reason, entries_in, reason_for
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import render
from crdbridge_converters.values import Object, clone, dig, name_of


class _Field(NamedTuple):
    version: str
    path: str
    is_only_copy: bool


def objects_to_withdraw_from(cluster: Cluster, proposal: Proposal) -> Iterable[Object]:
    """The stored objects, at the new storage version if they can be. None if no object can carry a loss."""
    live, storage = proposal.live, proposal.new.storage
    if not proposal.withdrawn or (not live.has_webhook and not proposal.registry):
        return ()
    return stored_objects(cluster, live, storage if storage in live.served and live.has_webhook else None)


def incomplete_objects(proposal: Proposal, obj: Object) -> Iterator[Finding]:
    if dig(obj, "metadata", "labels", INCOMPLETE):
        message = "it cannot be converted whole to the version that would store it"
        yield proposal.finding(Id.INCOMPLETE, message, object=name_of(obj))


def carried_values(proposal: Proposal, objects: Iterable[Object]) -> Iterator[Finding]:
    """One finding a field, which names the first object and counts them all."""
    if not proposal.withdrawn:
        return
    counts: Counter[_Field] = Counter()
    first: dict[_Field, str] = {}
    for obj in objects:
        yield from incomplete_objects(proposal, obj)
        for field in in_time(obj, set, _carried_fields(proposal, obj)):
            counts[field] += 1
            first.setdefault(field, name_of(obj))
    for field, count in sorted(counts.items()):
        yield _carried_finding(proposal, field, first[field], count)


def _carried_fields(proposal: Proposal, obj: Object) -> Iterator[_Field]:
    for version in proposal.withdrawn:
        schema = proposal.live.versions[version].schema
        for entry in entries_in(_as_it_would_be_stored(proposal, obj, version)):
            reason = reason_for(entry)
            if entry.version != version or reason not in (Reason.ONLY_COPY, Reason.OTHER_FORM):
                continue
            node = schema.at(entry.field)
            if node and not node.is_default(entry.value):
                yield _Field(version, render(entry.field), reason is Reason.ONLY_COPY)


def _as_it_would_be_stored(proposal: Proposal, obj: Object, version: str) -> Object:
    """By way of `version`, so that today's converters say what is the only copy, not an old annotation."""
    pipeline = proposal.pipeline
    if pipeline and version in pipeline.versions:
        # An object that does not convert is another check's to report.
        with suppress(ConversionError):
            return pipeline.convert(pipeline.convert(clone(obj), version), proposal.new.storage)
    return obj


def _carried_finding(proposal: Proposal, field: _Field, first: str, count: int) -> Finding:
    version = field.version
    place = {"version": version, "path": field.path, "object": first}
    loss = f"which nothing can read once {version} is gone (objects: {count})"
    if not field.is_only_copy:
        message = f"carry has the only copy of how this value was written, {loss}"
        return proposal.finding(Id.CARRIED_FORM, message, None, **place)
    is_served = version in proposal.live.served
    keep = f"clear it at {version}" if is_served else f"serve {version} and clear it there"
    fix = f"give {proposal.new.storage} a field for it, {keep}, or give it up with --allow carried-only"
    if proposal.pipeline is None:
        # An early build of 0.1.0 marked as the only copy some values that a function does convert.
        fix += ". If a function converts it, `retire` and `check` can tell with --app"
    message = f"carry holds the only copy of this field, {loss}"
    return proposal.finding(Id.CARRIED_ONLY, message, None, fix=fix, **place)
