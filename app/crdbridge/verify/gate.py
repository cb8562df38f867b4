"""Which findings fail a run: waivers first, then `--strict`."""

from collections.abc import Iterable, Iterator

from crdbridge.catalogue import Id
from crdbridge.findings import ALLOW, Finding, annotated_waivers, covers, waive, waiver_for
from crdbridge.verify.advice import FIXES
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import show

_OWN_IDS = FIXES.keys() - {Id.CARRIED_ONLY}
"""A CRD's annotation also holds waivers for other commands, and `carried-only` is theirs too."""


def judged(findings: list[Finding], allow: Iterable[str], crds: list[Crd], *, strict: bool) -> list[Finding]:
    """The findings with their final severities, and one more for each waiver that covers none."""
    given = list(dict.fromkeys(allow))
    found = waive([*findings, *_unused_waivers(findings, given, crds)], given, *crds)
    if strict:
        return [_as_error(finding) if finding.severity == "warning" else finding for finding in found]
    return found


def _as_error(finding: Finding) -> Finding:
    if finding.id == Id.UNUSED_WAIVER:
        return finding.model_copy(update={"severity": "error"})
    fix = f"{finding.fix}. To accept it, allow {waiver_for(finding)}"
    return finding.model_copy(update={"severity": "error", "fix": fix})


def _unused_waivers(findings: list[Finding], given: list[str], crds: list[Crd]) -> Iterator[Finding]:
    for waiver in given:
        if _is_unused(waiver, findings):
            yield _unused(", ".join(crd.name for crd in crds), f"the waiver {show(waiver)}")
    for crd in crds:
        own = [finding for finding in findings if finding.crd == crd.name]
        for waiver in annotated_waivers(crd):
            if waiver.partition(":")[0] in _OWN_IDS and _is_unused(waiver, own):
                yield _unused(crd.name, f"the waiver {show(waiver)} in the annotation {ALLOW}")


def _is_unused(waiver: str, findings: list[Finding]) -> bool:
    return waiver != Id.UNUSED_WAIVER and not any(covers(waiver, finding) for finding in findings)


def _unused(crd: str, waiver: str) -> Finding:
    return Finding.of(Id.UNUSED_WAIVER, crd, f"{waiver} matches no finding", fix=FIXES[Id.UNUSED_WAIVER])
