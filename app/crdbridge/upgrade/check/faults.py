"""What one version's schema would do to one object."""

from collections.abc import Callable
from dataclasses import dataclass

from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.node import ANYTHING, Schema
from crdbridge_converters.schema.paths import generic, render, walk
from crdbridge_converters.schema.validation import violations
from crdbridge_converters.values import Object, clone, dig, encode

Refusals = dict[str, str]
"""Why an object is refused, by path."""
DryRun = Callable[[Crd, str, Object], Refusals]


@dataclass(frozen=True)
class Faults:
    admitted: Object
    """The object, pruned and with its defaults."""
    pruned: list[str]
    refused: Refusals


def faults(crd: Crd, version: str, obj: Object, dry_run: DryRun | None) -> Faults:
    schema, admitted = crd.versions[version].schema, clone(obj)
    pruned = []
    for place, holder in schema.undeclared(admitted):
        del holder[str(place[-1])]
        pruned.append(render(place))
    schema.apply_defaults(admitted)
    refused = {render(each.place): each.message for each in reversed(violations(schema, admitted))}
    if dry_run:
        refused = dry_run(crd, version, admitted) | refused
    return Faults(admitted, pruned, dict(sorted(refused.items())))


def dropped_nulls(old: Schema, new: Schema, obj: Object) -> list[str]:
    if b"null" not in encode(obj):
        return []
    places = [place for place, value in walk(obj) if value is None and isinstance(place[-1], str)]
    return [
        render(place)
        for place in places
        if dig((old.at(generic(place)) or ANYTHING).raw, "nullable")
        and (now := new.at(generic(place))) not in (None, ANYTHING)
        and not (now and now.raw.get("nullable"))
    ]
