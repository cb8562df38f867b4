"""What crdbridge's replicas cannot convert, hold back or stall on."""

from collections.abc import Iterator

from crdbridge.catalogue import Id, Severity
from crdbridge.doctor.checked_crd import CheckedCrd, Shell
from crdbridge.doctor.reader import Installations
from crdbridge.findings import Finding
from crdbridge.lifecycle.readiness import stalls
from crdbridge.safety import fixes
from crdbridge.safety.without_webhook import unlike_storage
from crdbridge.state import records, versions
from crdbridge.state.crd_state import State
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.replicas import STALLED, Replica

_SEVERITIES: dict[str, Severity] = {
    Reason.ROLLOUT: "info",
    Reason.DETACHED: "info",
    Reason.VIEWS: "error",
    Reason.CERTIFICATE: "error",
}
_FOUND_ANYWAY = (Reason.STALLED, Reason.DELETING)
"""These holds have findings of their own."""


def check_replicas(checked: CheckedCrd, installations: Installations) -> Iterator[Finding]:
    """It asks a State what the replicas' own plans ask, and their Leases what those last said."""
    crd, name = checked.crd, checked.crd.name
    if checked.owner:
        state = State(name, crd, installations.get(checked.owner, {}))
        yield from _check_owner(checked, checked.owner, state)
    for installation, replicas in installations.items():
        title, state = "/".join(installation), State(name, crd, replicas)
        for replica in replicas.values():
            if replica.state == STALLED and (stall := stalls({name: crd}, replica, replicas).get(name)):
                message = f"a replica of {title} stays unready: {stall.message}"
                yield checked.finding(Id.REPLICA_STALLED, message, _way_out(checked, replica, state))
            hold = replica.held(name)
            if not hold or hold.reason in _FOUND_ANYWAY:
                continue
            # The owner's hold on a version that it lacks is reported as version-not-converted.
            if (hold.reason, installation) != (Reason.VERSIONS, checked.owner):
                fix = _fix_for_hold(checked, hold, replica, state) or checked.shell.events(installation[0])
                yield _held(name, title, replica, hold, fix)


def check_absent(installations: Installations, present: set[str], shell: Shell) -> Iterator[Finding]:
    """Holds on CRDs that the cluster does not have."""
    for (namespace, name), replicas in installations.items():
        for replica in replicas.values():
            for crd, report in replica.crds.items():
                if crd not in present and report.held:
                    yield _held(crd, f"{namespace}/{name}", replica, report.held, shell.events(namespace))


def _check_owner(checked: CheckedCrd, owner: tuple[str, str], state: State) -> Iterator[Finding]:
    title = "/".join(owner)
    if not state.ready:
        leaving = ": ".join(filter(None, checked.leaving))
        message = (
            f"its owner {title} has no ready replica, so nothing converts it or renews its caBundle. "
            f"Start them. {leaving}"
        )
        fix = checked.shell("kubectl", "get", "deployments,pods", f"--namespace={owner[0]}")
        yield checked.finding(Id.NO_REPLICAS, message, fix)
    if len(checked.crd.versions) == 1:
        return
    for replica in state.answering:
        for version in state.lacking(replica):
            message = (
                f"release {replica.release} of {title} takes requests and cannot convert {version}. Roll out "
                "converters before the CRD that needs them: do so now, or take the version out again"
            )
            fix = _way_out(checked, replica, state)
            yield checked.finding(Id.VERSION_NOT_CONVERTED, message, fix, version=version)


def _held(crd: str, installation: str, replica: Replica, hold: Hold, fix: str) -> Finding:
    message = f"release {replica.release} of {installation} holds back ({hold.reason}): {hold.message}"
    return Finding.of(Id.HELD_BACK, crd, message, _SEVERITIES.get(hold.reason), fix=fix)


def _fix_for_hold(checked: CheckedCrd, hold: Hold, replica: Replica, state: State) -> str | None:
    """Worked out afresh: a command in a Lease is anybody's text."""
    if hold.reason == Reason.REMOVAL:
        return _way_out(checked, replica, state)
    if hold.reason == Reason.RETIREMENT and (finishing := fixes.finishing_retirement(checked.crd)):
        return checked.shell.chain(*finishing.commands)
    if hold.reason == Reason.DETACHED:
        return checked.kubectl("annotate", f"{records.DETACHED}-")
    return None


def _way_out(checked: CheckedCrd, replica: Replica, state: State) -> str:
    """For a replica that lacks versions in use, or the whole CRD."""
    crd, lacking = checked.crd, state.lacking(replica)
    if not lacking:
        return checked.crdbridge("doctor")
    if crd.name not in replica.crds:
        retiring = fixes.without(crd, unlike_storage(crd), [crd.storage])
        return checked.shell.chain(*retiring.commands, fixes.command("detach", crd))
    way_out = fixes.without(crd, lacking, replica.versions(crd.name))
    is_converted = not all(map(state.lacking, state.ready))
    # Objects that are stored at a version cannot be read, and so not retired, unless a webhook converts it.
    if way_out.commands and (is_converted or set(lacking).isdisjoint(versions.stored(crd))):
        return checked.shell.chain(*way_out.commands)
    # No command keeps the objects. The live CRD is where the release that does would start from.
    advice = fixes.release_with_both(lacking, replica.versions(crd.name))
    return f"{checked.export()}  # {' '.join(advice.split())}"
