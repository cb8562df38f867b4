"""Carried values that wait for a release with a field for them, at the version that would store them.

Reading an object at the version that it is stored at calls no webhook, so nothing could restore them there.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from crdbridge.catalogue import Id
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.safety.proposal import Proposal
from crdbridge.safety.time_limit import in_time
from crdbridge.state.live_crds import stored_objects
from crdbridge_converters.carry.entry import entries_in
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.schema.paths import render
from crdbridge_converters.schema.pruning import pruned_places
from crdbridge_converters.schema.validation import accepts
from crdbridge_converters.values import Object, clone, name_of


def objects_to_rewrite(cluster: Cluster, proposal: Proposal) -> Iterable[Object]:
    """None if all are at the new storage version already."""
    if proposal.live.has_webhook and proposal.stored != [proposal.new.storage]:
        return stored_objects(cluster, proposal.live)
    return ()


def waiting_values(proposal: Proposal, objects: Iterable[Object]) -> Iterator[Finding]:
    """One finding a field, which names the first object and counts them all."""
    storage = proposal.new.storage
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    for obj in objects:
        for path in in_time(obj, set, _waiting_paths(proposal, obj)):
            counts[path] += 1
            first.setdefault(path, name_of(obj))
    for path, count in sorted(counts.items()):
        message = (
            f"a carried value waits for a schema that accepts it, and once {storage} is stored "
            f"no release can restore it (objects: {count})"
        )
        fix = f"let {storage} accept it, set the field anew, or give it up with --allow {Id.CARRIED_WAITING}"
        yield proposal.finding(
            Id.CARRIED_WAITING, message, version=storage, path=path, object=first[path], fix=fix
        )


def _waiting_paths(proposal: Proposal, obj: Object) -> Iterator[str]:
    storage = proposal.new.storage
    if proposal.pipeline:
        # An object that does not convert is another check's to report.
        with suppress(ConversionError):
            obj = proposal.pipeline.convert(clone(obj), storage)
    for entry in entries_in(obj):
        if entry.version == storage and entry.op == "set":
            schema = proposal.new.versions[storage].schema.at(entry.field)
            if schema is None or not accepts(schema, entry.value) or pruned_places(schema, entry.value):
                yield render(entry.field)
