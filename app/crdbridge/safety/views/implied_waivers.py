"""Whoever accepts a change of a schema has accepted what it does to the values there."""

from collections.abc import Callable

from crdbridge.catalogue import Id
from crdbridge.findings import Finding
from crdbridge.safety.proposal import Proposal
from crdbridge_converters.schema.comparison.changes import changes
from crdbridge_converters.schema.paths import render

_OF_VALUES = (Id.VALUE_CHANGES, Id.VALUE_DISAPPEARS, Id.WRITE_CHANGES)


def implied_waivers(proposal: Proposal, is_waived: Callable[[Finding], bool]) -> list[str]:
    old, new = proposal.old, proposal.new
    if old is None:
        return []
    paths = []
    for version in old.versions.keys() & new.versions.keys():
        for change in changes(old.versions[version].schema, new.versions[version].schema):
            path = render(change.path)
            ids = [Id(change.kind), Id.OBJECT_PRUNED] if change.loses_data else [Id(change.kind)]
            # At the root, it would cover every value of every object.
            if path and any(is_waived(proposal.finding(id, "", "error", path=path)) for id in ids):
                paths.append(path)
    return [f"{id}:{path}" for path in paths for id in _OF_VALUES]
