"""Every finding about one upgrade, a finding at a time."""

from collections.abc import Iterable, Iterator

from crdbridge.catalogue import Id
from crdbridge.findings import Finding, waive
from crdbridge.upgrade.check import unconverted, versions
from crdbridge.upgrade.check.faults import DryRun
from crdbridge.upgrade.check.objects import Subject
from crdbridge.upgrade.check.upgrade import Upgrade
from crdbridge_converters.schema.node import CEL
from crdbridge_converters.values import Object


def check(upgrade: Upgrade) -> Iterator[Finding]:
    """Of the two CRDs alone."""
    if upgrade.old:
        yield from versions.compare(upgrade, upgrade.old)
    else:
        yield upgrade.finding(Id.CRD_NEW, "info", "is new, so there is nothing to compare it with")
    if not upgrade.has_webhook:
        yield from unconverted.differences(upgrade)


def check_objects(
    upgrade: Upgrade, objects: Iterable[Object], dry_run: DryRun | None = None, seen_at: Iterable[str] = ()
) -> Iterator[Finding]:
    """`seen_at` is the versions at which the same objects are judged apart from this."""
    seen = set()
    for obj in objects:
        seen.add(str(obj["apiVersion"]).rpartition("/")[2])
        yield from Subject(upgrade, obj, dry_run).findings()
    unseen = [name for name in upgrade.in_use if name not in {*seen, *seen_at}]
    if seen and unseen and upgrade.has_webhook and not upgrade.pipeline:
        message = f"the objects were not judged at {', '.join(unseen)}, which takes the converters"
        yield upgrade.finding(Id.OBJECTS_NOT_CONVERTED, "warning", message, fix="crdbridge check --app APP")


def unevaluated(upgrade: Upgrade) -> Iterator[Finding]:
    nodes = (node for version in upgrade.new.versions.values() for _, node in version.schema.walk())
    if any(node.raw.get(CEL) for node in nodes):
        message = "CEL rules were not evaluated against any object"
        yield upgrade.finding(Id.CEL_NOT_EVALUATED, "info", message, fix="crdbridge check --exact")


def waived(upgrade: Upgrade, findings: Iterable[Finding], allow: Iterable[str] = ()) -> Iterator[Finding]:
    """An old file's annotation was for an earlier change. The live CRD's is for this one."""
    for finding in findings:
        found = waive([finding], allow, upgrade.new)
        yield from waive(found, (), upgrade.old) if upgrade.old and upgrade.live else found
