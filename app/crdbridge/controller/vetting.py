"""`check`, as `serve` uses it: only harm to objects that are really stored holds a release back."""

from crdbridge import logs
from crdbridge.catalogue import Id
from crdbridge.cluster.client import Cluster
from crdbridge.findings import ALLOW, Finding
from crdbridge.upgrade.check.judging import check, waived
from crdbridge.upgrade.check.live import check_stored, could_harm
from crdbridge.upgrade.check.upgrade import Upgrade
from crdbridge.upgrade.member import Hold

_EXAMPLES = 3
_OBJECTS_LOGGED = 20


def vet(cluster: Cluster, upgrade: Upgrade) -> Hold | None:
    """What does not hold it back is logged when it passes, since a hold is tried again and again."""
    harms: list[Finding] = []
    notes: list[Finding] = []
    for finding in waived(upgrade, check_stored(cluster, upgrade) if could_harm(upgrade) else ()):
        if finding.severity == "error":
            harms.append(finding)
            if len(harms) == _EXAMPLES:
                break
        elif len(notes) < _OBJECTS_LOGGED:
            notes.append(finding)
    if harms:
        return _hold(upgrade, harms)
    for finding in (*waived(upgrade, check(upgrade)), *notes):
        log = logs.info if finding.severity == "info" else logs.warning
        log(
            "check found",
            **finding.model_dump(exclude={"message"}, exclude_none=True),
            detail=finding.message,
        )
    return None


def _hold(upgrade: Upgrade, harms: list[Finding]) -> Hold:
    first, ids = harms[0], {each.id for each in harms}
    if first.id == Id.OBJECTS_UNREAD:
        return Hold("refused", first.message)
    named = "; ".join(
        f"{', '.join(filter(None, (str(each.object), each.version, each.path)))}: {each.message}"
        for each in harms
        if each.object
    )
    if ids == {Id.OBJECT_UNCONVERTIBLE}:
        return Hold("conversion", f"mend or delete what does not convert: {named}")
    # The way out comes first, since an Event cuts a long message short.
    way_out = f"Run: {first.fix}" if first.fix else f"Mend them, or add {first.id} to the annotation {ALLOW}"
    return Hold(
        "harm", f"the new CRD would harm stored objects. {way_out}. `crdbridge check` lists all: {named}"
    )
