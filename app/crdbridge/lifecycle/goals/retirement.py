"""The goal of `retire`: a version gone from the CRD, and every object still whole."""

from dataclasses import dataclass, replace

from crdbridge.lifecycle.actions import Patch, Rewrite
from crdbridge.lifecycle.crd_bodies import rearranged
from crdbridge.lifecycle.goals.migration import once_settled, rewrite_of, with_replicas_help
from crdbridge.lifecycle.plan import Step
from crdbridge.safety.proposal import Proposal
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.replicas import STALLED
from crdbridge_converters.crd import Crd, in_version_order
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import encode, show


def is_retired(live: Crd, version: str) -> bool:
    record = records.retired(live)
    return record is not None and version in record.versions and version not in live.versions


def storage_after(live: Crd, version: str, asked: str | None) -> str:
    """Where the version's objects go. Raises CrdbridgeError if it cannot be retired as asked."""
    if version not in live.versions:
        raise CrdbridgeError(
            f"{live.name} has {', '.join(live.versions)}, and no {show(version)}. "
            f"If managedFields still name it: crdbridge migrate {live.name}"
        )
    others = [name for name in in_version_order(live.versions) if name != version]
    if not others:
        raise CrdbridgeError(
            f"{version} is the only version of {live.name}, so its objects have nowhere to go. "
            f"First roll out a release that has both {version} and its successor, and converts between them"
        )
    if asked is not None and asked not in others:
        raise CrdbridgeError(f"--storage is one of {', '.join(others)}, not {show(asked)}")
    if asked is None and live.storage == version:
        raise CrdbridgeError(
            f"{version} is the storage version of {live.name}. Say where its objects go: "
            f"crdbridge retire {live.name} {version} --storage {others[-1]}"
        )
    return asked or live.storage


def _unconverted(storage: str, crd: Crd, state: State) -> Hold | None:
    """A replica may run without a cleaned version, and would fail once that is served again."""
    active = [each for each in state.replicas.values() if each.state != STALLED]
    lacking = sorted({each.release or "unknown" for each in active if storage not in each.versions(crd.name)})
    if not lacking or storage not in versions.cleaned(crd):
        return None
    return Hold(
        Reason.RETIREMENT,
        f"release {', '.join(lacking)} is running, and cannot convert {crd.name} {storage}. "
        f"Choose another --storage, or first roll out a release that has {storage}",
    )


@dataclass(frozen=True)
class Retirement:
    version: str
    storage: str
    settle: float
    registry: Registry | None = None

    def plan(self, state: State, now: float) -> Step:
        crd, version, storage = state.crd, self.version, self.storage
        if crd is None or version not in crd.versions:
            return None
        if storage not in crd.versions:
            return Hold(
                Reason.RETIREMENT, f"something else has removed {storage} from {crd.name}. Run this again"
            )
        # The gate judges the whole of what is left, so nothing is begun that cannot be finished.
        final = rearranged(crd, crd.versions.keys() - {version}, {*crd.served, storage}, storage)
        pipeline = Pipeline(self.registry, final) if self.registry else None
        rest = Proposal(crd, final, live=True, pipeline=pipeline, from_file=False, rewrites=True)
        if hold := _unconverted(storage, crd, state):
            return hold
        if storage not in crd.served:
            served = rearranged(crd, crd.versions, {*crd.served, storage}, crd.storage)
            return self._write(f"serve {storage}", rest, crd, served)
        if storage != crd.storage:
            stored = rearranged(crd, crd.versions, crd.served, storage)
            return self._write(f"make {storage} the storage version", rest, crd, stored)
        if version in crd.served and versions.stored(crd) != [storage]:
            return once_settled(rewrite_of(crd, rest), state, now, self.settle)
        if version in crd.served:
            unserved = rearranged(crd, crd.versions, set(crd.served) - {version}, storage)
            return self._write(f"stop serving {version}", rest, crd, unserved)
        # The record alone is not trusted: a restored backup brings old entries back.
        if state.rewritten_at is None or version in versions.in_use(crd):
            rewrite = Rewrite(f"move managedFields from {version} to {storage}", rest, crd)
            return with_replicas_help(rewrite, state, now, self.settle, self.registry)
        return self._write(f"remove {version} from the CRD", replace(rest, rewrites=False), crd, final)

    def _write(self, description: str, rest: Proposal, crd: Crd, changed: Crd) -> Patch:
        """Each write also records the retirement, so that no replica undoes it."""
        earlier = records.retired(crd)
        gone = [name for name in earlier.versions if name not in crd.versions] if earlier else []
        release = crd.annotations.get(records.RELEASE, "0.0.0")
        retired = records.Retired(release, sorted({self.version, *gone}), self.storage)
        cleaned = [name for name in versions.cleaned(crd) if name in versions.idle(changed)]
        annotations = {records.RETIRED: encode(retired).decode(), records.CLEANED: ",".join(cleaned) or None}
        patch = {"metadata": {"annotations": annotations}, "spec": {"versions": changed.spec["versions"]}}
        return Patch(description, rest, crd, patch)
