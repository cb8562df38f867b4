"""A release's CRD file, and how it stands to the live CRD."""

from dataclasses import dataclass

from crdbridge.lifecycle.crd_bodies import rearranged
from crdbridge.safety import fixes
from crdbridge.state import records
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.records import rank
from crdbridge_converters.crd import Crd

_DIGESTS_REMEMBERED = 10


@dataclass(frozen=True)
class ReleaseFile:
    crd: Crd
    digest: str
    release: str

    @classmethod
    def of(cls, crd: Crd, release: str) -> "ReleaseFile":
        return cls(crd, records.digest_of(crd), release)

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
