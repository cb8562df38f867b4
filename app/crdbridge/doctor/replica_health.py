"""What crdbridge's replicas cannot convert, hold back or stall on."""

import shlex
from collections.abc import Iterator

from crdbridge.catalogue import Id, Severity
from crdbridge.doctor.checked_crd import CheckedCrd, Shell, finding
from crdbridge.doctor.installations import Installations
from crdbridge.findings import Finding
from crdbridge.lifecycle.ownership import points_at
from crdbridge.safety import fixes
from crdbridge.safety.without_webhook import unlike_storage
from crdbridge.state import records, versions
from crdbridge.state.holds import Hold, Reason
from crdbridge.state.replicas import READY, STALLED, Replica

_SEVERITIES: dict[str, Severity] = {Reason.ROLLOUT: "info", Reason.DETACHED: "info", Reason.VIEWS: "error"}


def check_replicas(checked: CheckedCrd, installations: Installations) -> Iterator[Finding]:
    name = checked.crd.name
    if checked.owner:
        yield from _check_owner(checked, checked.owner, installations.get(checked.owner, []))
    for installation, replicas in installations.items():
        title = "/".join(installation)
        for replica in replicas:
            hold = replica.held(name)
            is_unproved = hold is not None and hold.reason == Reason.VIEWS
            if (
                replica.state == STALLED
                and not is_unproved
                and name in replica.stalled.replace(",", " ").split()
            ):
                message = f"a replica of {title} stays unready: {replica.stalled}"
                yield checked.finding(Id.REPLICA_STALLED, message, _way_out(checked, replica, replicas))
            # The owner's hold on a version that it lacks is reported as version-not-converted.
            if hold and (hold.reason, installation) != (Reason.VERSIONS, checked.owner):
                fix = _fix_for_hold(checked, hold, replica, replicas) or _events(
                    checked.shell, installation[0]
                )
                yield _held(name, title, replica, hold, fix)


def check_absent(installations: Installations, present: set[str], shell: Shell) -> Iterator[Finding]:
    """Holds on CRDs that the cluster does not have."""
    for (namespace, name), replicas in installations.items():
        for replica in replicas:
            for crd, report in replica.crds.items():
                if crd not in present and report.held:
                    yield _held(crd, f"{namespace}/{name}", replica, report.held, _events(shell, namespace))


def _check_owner(checked: CheckedCrd, owner: tuple[str, str], replicas: list[Replica]) -> Iterator[Finding]:
    crd, title = checked.crd, "/".join(owner)
    ready = [replica for replica in replicas if replica.state == READY]
    if not ready:
        message = (
            f"its owner {title} has no ready replica, so nothing converts it or renews its caBundle. "
            "Start them"
        )
        leaving = checked.leaving
        message += f". {leaving.advice}: {leaving.command}" if leaving.command else f". {leaving.advice}"
        fix = checked.shell("kubectl", "get", "deployments,pods", f"--namespace={owner[0]}")
        yield checked.finding(Id.NO_REPLICAS, message, fix)
    for replica in ready:
        if len(crd.versions) == 1 or not points_at(crd, replica.address):
            continue
        for version in _lacking(checked, replica):
            message = (
                f"release {replica.release} of {title} takes requests and cannot convert {version}. Roll out "
                "converters before the CRD that needs them: do so now, or take the version out again"
            )
            fix = _way_out(checked, replica, replicas)
            yield checked.finding(Id.VERSION_NOT_CONVERTED, message, fix, version=version)


def _held(crd: str, installation: str, replica: Replica, hold: Hold, fix: str) -> Finding:
    severity = _SEVERITIES.get(hold.reason)
    message = f"release {replica.release} of {installation} holds back ({hold.reason}): {hold.message}"
    return finding(crd, Id.HELD_BACK, message, fix, severity)


def _fix_for_hold(checked: CheckedCrd, hold: Hold, replica: Replica, replicas: list[Replica]) -> str | None:
    """Worked out afresh: a command in a Lease is anybody's text."""
    if hold.reason == Reason.REMOVAL:
        return _way_out(checked, replica, replicas)
    if hold.reason == Reason.RETIREMENT and (finishing := fixes.finishing_retirement(checked.crd)):
        return checked.shell.chain(*finishing.commands)
    if hold.reason == Reason.DETACHED:
        return checked.kubectl("annotate", f"{records.DETACHED}-")
    return None


def _lacking(checked: CheckedCrd, replica: Replica) -> list[str]:
    return [name for name in versions.in_use(checked.crd) if name not in replica.versions(checked.crd.name)]


def _way_out(checked: CheckedCrd, replica: Replica, replicas: list[Replica]) -> str:
    """For a replica that lacks versions in use, or the whole CRD."""
    crd, lacking = checked.crd, _lacking(checked, replica)
    if not lacking:
        return checked.crdbridge("doctor")
    if crd.name not in replica.crds:
        retiring = fixes.without(crd, unlike_storage(crd), [crd.storage])
        return checked.shell.chain(*retiring.commands, fixes.command("detach", crd))
    way_out = fixes.without(crd, lacking, replica.versions(crd.name))
    is_converted = any(each.state == READY and not _lacking(checked, each) for each in replicas)
    if way_out.commands and (is_converted or not fixes.needs_converters(crd, lacking)):
        return checked.shell.chain(*way_out.commands)
    # No command keeps the objects. The live CRD is where the release that does would start from.
    advice = fixes.release_with_both(lacking, replica.versions(crd.name))
    export = f"{checked.kubectl('get', '--output=yaml')} > {shlex.quote(f'{crd.name}.yaml')}"
    return f"{export}  # {' '.join(advice.split())}"


def _events(shell: Shell, namespace: str) -> str:
    return shell("kubectl", "get", "events", f"--namespace={namespace}", "--field-selector=reason=HeldBack")
