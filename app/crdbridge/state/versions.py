"""How a CRD's versions are used. Each function gives names, in the CRD's order."""

from crdbridge.state import records
from crdbridge_converters.crd import Crd


def stored(crd: Crd) -> list[str]:
    """Those at which etcd may hold objects."""
    return [name for name, version in crd.versions.items() if version.storage or name in crd.stored_versions]


def served_or_stored(crd: Crd) -> list[str]:
    """Those whose schemas still prune and validate objects."""
    names = {*crd.served, *stored(crd)}
    return [name for name in crd.versions if name in names]


def idle(crd: Crd) -> list[str]:
    """Those at which nothing more is written: they are not served, and are not the storage version."""
    return [name for name in crd.versions if name not in crd.served and name != crd.storage]


def cleaned(crd: Crd) -> list[str]:
    """The idle ones that a migration has found no object or managedFields entry to name."""
    recorded = records.listed(crd, records.CLEANED)
    return [name for name in idle(crd) if name in recorded and name not in stored(crd)]


def in_use(crd: Crd) -> list[str]:
    """Those that the apiserver may still ask a webhook for, if only for managedFields."""
    unused = cleaned(crd)
    return [name for name in crd.versions if name not in unused]


def needs_migration(crd: Crd) -> bool:
    """May objects be stored at an earlier storage version, or name an idle one in managedFields?"""
    return stored(crd) != [crd.storage] or cleaned(crd) != idle(crd)


def for_reading(crd: Crd) -> str | None:
    """The served version that needs the webhook least."""
    return crd.storage if crd.storage in crd.served else next(iter(crd.served), None)


def may_have_changed(before: Crd | None, after: Crd | None) -> bool:
    """Between two readings of a live CRD. One write that left the versions alone is no change."""
    if before is None or after is None:
        return before is not after
    # Two writes may have gone there and back.
    writes = after.raw["metadata"]["generation"] - before.raw["metadata"]["generation"]
    return writes > 1 or _outline(before) != _outline(after)


def _outline(crd: Crd) -> object:
    return crd.raw["metadata"]["uid"], crd.spec.get("versions"), crd.has_webhook
