"""What crdbridge's replicas cannot convert, hold back or stall on."""

from collections.abc import Iterator

from crdbridge.catalogue import Severity
from crdbridge.doctor.case import Case, Shell, finding
from crdbridge.doctor.leases import Installations
from crdbridge.findings import Finding
from crdbridge.upgrade import records, stanza
from crdbridge.upgrade.member import READY, STALLED, Hold, Member

_EXPECTED = ("rollout", "detached")


def check_replicas(case: Case, installations: Installations) -> Iterator[Finding]:
    if case.owner:
        yield from _check_owner(case, case.owner, installations.get(case.owner, []))
    for (namespace, name), members in installations.items():
        for member in members:
            if member.state == STALLED and case.crd.name in member.stalled.replace(",", " ").split():
                message = f"a replica of {namespace}/{name} stays unready: {member.stalled}"
                yield case.finding("replica-stalled", "error", message, _retire(case, member))
            offer = member.crds.get(case.crd.name)
            # The owner's "versions" hold is reported as version-not-converted.
            if (
                not offer
                or not offer.held
                or (offer.held.reason, (namespace, name)) == ("versions", case.owner)
            ):
                continue
            fix = _retire(case, member) if offer.held.reason == "removal" else _events(case.shell, namespace)
            yield _held(case.crd.name, f"{namespace}/{name}", member, offer.held, fix)


def check_absent(installations: Installations, present: set[str], shell: Shell) -> Iterator[Finding]:
    """Holds on CRDs that the cluster does not have."""
    for (namespace, name), members in installations.items():
        for member in members:
            for crd, offer in member.crds.items():
                if crd not in present and offer.held:
                    yield _held(crd, f"{namespace}/{name}", member, offer.held, _events(shell, namespace))


def _check_owner(case: Case, owner: tuple[str, str], members: list[Member]) -> Iterator[Finding]:
    crd, title = case.crd, "/".join(owner)
    if not any(member.state == READY for member in members):
        message = (
            f"its owner {title} has no ready replica, so nothing converts it or renews its caBundle. "
            "Start the replicas or, if they are gone for good, run `crdbridge detach`"
        )
        fix = case.shell("kubectl", "get", "deployments,pods", f"--namespace={owner[0]}")
        yield case.finding("no-replicas", "warning", message, fix)
    address = stanza.target(stanza.client_config(crd))
    serving = [each for each in members if each.state == READY and stanza.target(each.address) == address]
    for member in serving if len(crd.versions) > 1 else ():
        for version in _lacking(case, member):
            message = (
                f"release {member.release} of {title} takes requests and cannot convert {version}. Roll out "
                "converters before the CRD that needs them: do so now, or take the version out again"
            )
            fix = _retire(case, member)
            yield case.finding("version-not-converted", "error", message, fix, version=version)


def _held(crd: str, installation: str, member: Member, hold: Hold, fix: str) -> Finding:
    severity: Severity = "info" if hold.reason in _EXPECTED else "warning"
    message = f"release {member.release} of {installation} holds back ({hold.reason}): {hold.message}"
    return finding(crd, "held-back", severity, message, fix)


def _lacking(case: Case, member: Member) -> list[str]:
    return [name for name in records.in_use(case.crd) if name not in member.versions(case.crd.name)]


def _retire(case: Case, member: Member) -> str:
    """Worked out afresh: a command in a Lease is anybody's text."""
    lacking = _lacking(case, member)
    kept = [name for name in case.crd.versions if name in member.versions(case.crd.name)]
    if not kept or not lacking:
        return case.crdbridge("doctor" if kept else "detach")
    storage = ["--storage", kept[-1]] if case.crd.storage in lacking else []
    return " && ".join(case.crdbridge("retire", name, *storage) for name in lacking)


def _events(shell: Shell, namespace: str) -> str:
    return shell("kubectl", "get", "events", f"--namespace={namespace}", "--field-selector=reason=HeldBack")
