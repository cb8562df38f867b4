"""Judging the objects that a cluster holds, a page at a time."""

from collections.abc import Iterator

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError
from crdbridge.cluster.client import Cluster
from crdbridge.findings import Finding
from crdbridge.upgrade.check.faults import DryRun
from crdbridge.upgrade.check.judging import check_objects
from crdbridge.upgrade.check.upgrade import Upgrade
from crdbridge.upgrade.live import reading_version
from crdbridge_converters.crd import Crd
from crdbridge_converters.schema.comparison.changes import changes

_BY_SCHEMA = (Id.OBJECT_REJECTED, Id.OBJECT_PRUNED, Id.OBJECT_ALREADY_INVALID)


def could_harm(upgrade: Upgrade) -> bool:
    """If not, there is no need to read the objects."""
    old, new = upgrade.old, upgrade.new
    if old is None:
        return False
    if (old.versions.keys(), old.storage) != (new.versions.keys(), new.storage):
        return True
    if (old.has_webhook and not upgrade.has_webhook) or set(new.served) - set(old.served):
        return True
    return any(_is_stricter(old, new, name) for name in new.versions)


def _is_stricter(old: Crd, new: Crd, version: str) -> bool:
    return bool(changes(old.versions[version].schema, new.versions[version].schema))


def check_stored(cluster: Cluster, upgrade: Upgrade, dry_run: DryRun | None = None) -> Iterator[Finding]:
    live, new = upgrade.old, upgrade.new
    if live is None or not live.established:
        return
    first = reading_version(live)
    if first is None:
        yield upgrade.finding(Id.OBJECTS_UNREAD, "warning", "no version is served, so no object was judged")
        return
    # With no converters at hand, the cluster's own webhook shows the objects at the other versions.
    asks = live.has_webhook and upgrade.has_webhook and not upgrade.pipeline
    others = [name for name in live.served if asks and name != first and name in upgrade.in_use]
    for version in (first, *(name for name in others if _is_stricter(live, new, name))):
        objects = cluster.items(urls.objects(live, version))
        try:
            if version == first:
                yield from check_objects(upgrade, objects, dry_run, live.versions)
            else:
                found = check_objects(upgrade, objects, dry_run)
                yield from (each for each in found if each.id in _BY_SCHEMA and each.version == version)
        except ApiError as error:
            message = f"the objects cannot be listed: {error}"
            fix = None if error.code in (401, 403) else upgrade.command("doctor")
            yield upgrade.finding(Id.OBJECTS_UNREAD, "error", message, version=version, fix=fix)
