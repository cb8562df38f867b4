"""An object's managedFields entries, each of which names the version that its manager wrote."""

from crdbridge.cluster.client import MANAGER
from crdbridge.state import versions
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, dig

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
"""Where a client-side apply keeps what it owns instead."""

NO_FIELD: Object = {"f:metadata": {"f:annotations": {"f:crdbridge/no-owner": {}}}}
"""What a migration owns where no entry is left, since admission refuses a write that erases them all."""


def is_of_a_migration(entry: Object) -> bool:
    """The apiserver gives a patch's manager the defaults that it fills in."""
    return entry.get("manager") == MANAGER and entry.get("fieldsV1") != NO_FIELD


def entries_of(obj: Object) -> list[Object]:
    entries = dig(obj, "metadata", "managedFields")
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def without_entries(obj: Object) -> Object:
    metadata = dict(obj.get("metadata") or {})
    metadata.pop("managedFields", None)
    return obj | {"metadata": metadata}


def version_in(entry: Object) -> str:
    return str(entry.get("apiVersion")).rpartition("/")[2]


def identity_of(entry: Object) -> tuple[object, ...]:
    """The apiserver keeps one Apply entry for a manager, and an Update entry for each version."""
    version = entry.get("apiVersion") if entry.get("operation") == "Update" else None
    return entry.get("manager"), entry.get("operation"), entry.get("subresource"), version


def is_stale(entry: Object, crd: Crd) -> bool:
    """Does it name a version that is idle or gone? Once that is gone, every server-side apply fails."""
    group, _, version = str(entry.get("apiVersion")).rpartition("/")
    return group == crd.group and (version not in crd.versions or version in versions.idle(crd))


def stale_versions(obj: Object, crd: Crd) -> set[str]:
    return {version_in(entry) for entry in entries_of(obj) if is_stale(entry, crd)}
