"""What is left to do before a version is gone. Nothing here calls a cluster."""

from enum import Enum

from crdbridge.upgrade import records
from crdbridge.upgrade.writing import rearranged
from crdbridge_converters.crd import Crd, in_version_order
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, encode, show


class Step(Enum):
    SERVE = "serve {storage}"
    STORE = "make {storage} the storage version"
    MIGRATE = "rewrite every object at {storage}, and trim storedVersions"
    UNSERVE = "stop serving {version}"
    REPAIR = "move managedFields from {version} to {storage}"
    REMOVE = "remove {version} from the CRD"


def storage_after(live: Crd, version: str, asked: str | None) -> str:
    others = [name for name in in_version_order(live.versions) if name != version]
    if not others:
        raise CrdbridgeError(f"{version} is the only version of {live.name}. Delete the CRD instead")
    if asked is not None and asked not in others:
        raise CrdbridgeError(f"--storage is one of {', '.join(others)}, not {show(asked)}")
    if asked is None and live.storage == version:
        raise CrdbridgeError(
            f"{version} is the storage version of {live.name}. Say where its objects go: "
            f"crdbridge retire {live.name} {version} --storage {others[-1]}"
        )
    return asked or live.storage


def steps(live: Crd, version: str, storage: str) -> list[Step]:
    needed = {
        Step.SERVE: storage not in live.served,
        Step.STORE: storage != live.storage,
        Step.MIGRATE: version in live.served and {*live.stored_versions, live.storage} != {storage},
        Step.UNSERVE: version in live.served,
    }
    return [step for step in Step if needed.get(step, True)]


def patch_for(step: Step, live: Crd, version: str, storage: str) -> Object:
    """Each write also records the retirement, so that no replica undoes it."""
    changed = rearranged(
        live,
        live.versions.keys() - ({version} if step is Step.REMOVE else set()),
        {*live.served, storage} - ({version} if step is Step.UNSERVE else set()),
        live.storage if step is Step.SERVE else storage,
    )
    earlier = records.retired(live)
    gone = {version, *(name for name in (earlier.versions if earlier else ()) if name not in live.versions)}
    retired = records.Retired(live.annotations.get(records.RELEASE, "0.0.0"), sorted(gone), storage)
    idle = changed.versions.keys() - {*changed.served, version}
    cleaned = [name for name in records.listed(live, records.CLEANED) if name in idle]
    annotations = {records.RETIRED: encode(retired).decode(), records.CLEANED: ",".join(cleaned) or None}
    return {
        "metadata": {"resourceVersion": live.revision, "annotations": annotations},
        "spec": {"versions": changed.spec["versions"]},
    }
