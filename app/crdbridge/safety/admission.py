"""What the apiserver would do to one object at one version."""

from collections.abc import Callable
from dataclasses import dataclass

from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.paths import render
from crdbridge_converters.schema.pruning import prune
from crdbridge_converters.schema.validation import keyword_violations, violations
from crdbridge_converters.values import Object, clone

Refusals = dict[str, str]
"""Why an object is refused, by path."""
DryRun = Callable[[Crd, str, Object], Refusals]


@dataclass(frozen=True)
class Admission:
    admitted: Object
    """The object, pruned and with its defaults."""
    pruned: list[str]
    refused: Refusals


def admit(crd: Crd, version: str, obj: Object, dry_run: DryRun | None) -> Admission:
    schema, admitted = crd.versions[version].schema, clone(obj)
    pruned = [render(place) for place in prune(schema, admitted)]
    schema.apply_defaults(admitted)
    # A dry run has the last word on CEL.
    broken = keyword_violations(schema, admitted) if dry_run else violations(schema, admitted)
    refused = {render(each.place): each.message for each in reversed(broken)}
    if dry_run:
        refused = dry_run(crd, version, admitted) | refused
    return Admission(admitted, pruned, dict(sorted(refused.items())))
