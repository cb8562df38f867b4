"""How a CRD file stands to the live CRD, and the bodies that replace that."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from crdbridge.catalogue import Id
from crdbridge.findings import ALLOW, annotated_waivers
from crdbridge.safety import fixes
from crdbridge.state import records, versions
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.managed_fields import LAST_APPLIED
from crdbridge.state.records import rank
from crdbridge_converters.crd import KIND, Crd
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import Object, clone, dig

_NO_BUNDLE = (None, "", "Cg==")
"""Kubebuilder's placeholder is a line break."""
_DIGESTS_REMEMBERED = 10


def replacement(file: Crd, live: Crd | None) -> Object:
    """The file's CRD, with the labels and annotations that others have put on the live one."""
    metadata: Object = dict(live.raw["metadata"]) if live else {"name": file.name}
    # A file that was exported from a cluster holds that cluster's records.
    own = {key: text for key, text in file.annotations.items() if key not in (*records.ALL, LAST_APPLIED)}
    annotations = (_annotations_that_stay(file, live) if live else {}) | own
    labels = metadata.get("labels", {}) | (dig(file.raw, "metadata", "labels") or {})
    metadata |= {"annotations": annotations, "labels": labels}
    return {
        "apiVersion": file.raw.get("apiVersion"),
        "kind": KIND,
        "metadata": metadata,
        "spec": dict(file.spec),
    }


def _annotations_that_stay(file: Crd, live: Crd) -> dict[str, str]:
    spent = (ALLOW, records.CLEANED, records.PRUNING)
    annotations = {key: text for key, text in live.annotations.items() if key not in spent}
    if cleaned := [name for name in versions.cleaned(live) if name in versions.idle(file)]:
        annotations[records.CLEANED] = ",".join(cleaned)
    # A waiver is for one change. But what was given up to unserve a version is given up to remove it.
    given_up = [waiver for waiver in annotated_waivers(live) if waiver.partition(":")[0] == Id.CARRIED_ONLY]
    if given_up and set(live.served) & set(versions.idle(file)):
        annotations[ALLOW] = ",".join(given_up)
    return annotations


def conversion_after(file: Crd, live: Crd | None) -> Object | None:
    """A file may move a webhook that no installation owns, but never removes it or empties its caBundle."""
    own: Object | None = clone(file.spec.get("conversion"))
    if live is None or not live.has_webhook:
        return own
    if not file.has_webhook or records.OWNER in live.annotations:
        return dict(live.spec["conversion"])
    place = ("webhookClientConfig",) if file.legacy else ("webhook", "clientConfig")
    config, bundle = (dig(each, *place) for each in (own, live.spec["conversion"]))
    if isinstance(config, dict) and config.get("caBundle") in _NO_BUNDLE and dig(bundle, "caBundle"):
        config["caBundle"] = bundle["caBundle"]
    return own


def rearranged(crd: Crd, kept: Collection[str], served: Collection[str], storage: str) -> Crd:
    entries = [
        entry | {"served": entry["name"] in served, "storage": entry["name"] == storage}
        for entry in crd.spec["versions"]
        if entry["name"] in kept
    ]
    return Crd(crd.raw | {"spec": crd.spec | {"versions": entries}})


def without_versions(crd: Crd, going: Collection[str]) -> Crd:
    return rearranged(crd, crd.versions.keys() - going, crd.served, crd.storage) if going else crd


def merged(value: Any, patch: Any) -> Any:
    """What a JSON merge patch makes of a value."""
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        if change is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), change)
    return result


@dataclass(frozen=True)
class ReleaseFile:
    """A release's CRD file."""

    crd: Crd
    digest: str
    release: str

    @classmethod
    def of(cls, registry: Registry, release: str) -> "ReleaseFile":
        """A version with no step is left out, since admission may ask for any version that the CRD lists."""
        converted = without_versions(registry.crd, registry.crd.versions.keys() - registry.versions)
        return cls(converted, records.digest_of(registry.crd), release)

    def is_behind(self, live: Crd) -> bool:
        """Is this a rollback? Between equal releases, the CRD's memory of what it has been says."""
        order = rank(self.release).compare(rank(live.annotations.get(records.RELEASE)))
        return order < 0 or (order == 0 and self.digest in records.listed(live, records.SUPERSEDED))

    def unapplied(self, live: Crd) -> Crd | Hold | None:
        """What this release wants the live CRD to be, if it is not that already and is ours to change."""
        if self.is_behind(live):
            return None
        recorded = rank(live.annotations.get(records.RELEASE)), live.annotations.get(records.DIGEST)
        is_recorded = recorded == (rank(self.release), self.digest)
        wanted: Crd | Hold = self.crd
        if retired := self._binding_retirement(live):
            wanted = self._without(retired, live)
        if is_recorded and (isinstance(wanted, Hold) or _outline(wanted) == _outline(live)):
            return None
        return wanted

    def once_applied(self, live: Crd, attach: bool) -> Crd:
        """The CRD that this release's converters will work under."""
        wanted = None if attach else self.unapplied(live)
        return wanted if isinstance(wanted, Crd) else live

    def annotations(self, live: Crd | None) -> dict[str, str | None]:
        """The annotations that say who wrote the CRD, as a merge patch."""
        written: dict[str, str | None] = {records.RELEASE: self.release, records.DIGEST: self.digest}
        if live is None:
            return written
        earlier = [*records.listed(live, records.SUPERSEDED), *records.listed(live, records.DIGEST)]
        earlier = [digest for digest in earlier if digest != self.digest][-_DIGESTS_REMEMBERED:]
        is_same_release = rank(live.annotations.get(records.RELEASE)) == rank(self.release)
        written[records.SUPERSEDED] = ",".join(earlier) if earlier and is_same_release else None
        if not self._binding_retirement(live):
            written[records.RETIRED] = None
        return written

    def _binding_retirement(self, live: Crd) -> records.Retired | None:
        """A retirement binds every release up to the one that the CRD had at the time."""
        retired = records.retired(live)
        return retired if retired and rank(self.release) <= rank(retired.release) else None

    def _without(self, retired: records.Retired, live: Crd) -> Crd | Hold:
        file = self.crd
        unfinished = fixes.finishing_retirement(live)
        if unfinished and file.versions.keys() & set(records.unfinished_retirement(live)):
            return Hold(Reason.RETIREMENT, f"the CRD stays as it is while {unfinished}")
        remaining = [name for name in file.versions if name not in retired.versions]
        storage = file.storage if file.storage in remaining else retired.storage
        if storage not in remaining:
            message = (
                f"this release stores {file.storage}, which was retired, and lacks {storage}, which took its "
                f"place. Keep {storage} in it, and to bring {file.storage} back give it a higher --release"
            )
            return Hold(Reason.RETIREMENT, message)
        served = file.served if storage == file.storage else [*file.served, storage]
        return rearranged(file, remaining, served, storage)


def _outline(crd: Crd) -> object:
    return crd.versions.keys(), set(crd.served), crd.storage
