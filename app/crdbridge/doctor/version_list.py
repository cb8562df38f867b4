"""What a CRD's own spec gives away: its versions, and whether it prunes."""

import shlex
from collections.abc import Iterator

from crdbridge.catalogue import Id, Severity
from crdbridge.doctor.checked_crd import CheckedCrd
from crdbridge.doctor.reader import KindReader
from crdbridge.findings import Finding, first_few
from crdbridge.safety import fixes
from crdbridge.safety.unknown_fields import PreservedFields
from crdbridge.safety.without_webhook import between, objects_pass
from crdbridge.state import versions
from crdbridge.state.crd_state import State
from crdbridge_converters.schema.paths import render


def check_versions(checked: CheckedCrd) -> Iterator[Finding]:
    crd = checked.crd
    if State(crd.name, crd).is_being_deleted:
        way_out = fixes.being_deleted(crd)
        fix = checked.shell.chain(*way_out.commands)
        yield checked.finding(Id.CRD_DELETING, f"{way_out.advice}, run the fix", fix)
    differing = [] if crd.has_webhook else list(_differing_versions(checked))
    yield from differing
    # With no webhook, migrate would prune what such a version holds.
    lossy = [each for each in differing if each.severity == "error" and each.version in versions.stored(crd)]
    for version in crd.stored_versions:
        if version == crd.storage:
            continue
        message = (
            f"status.storedVersions lists {version} beside the storage version {crd.storage}, "
            "so objects may still be stored at it and it cannot be removed"
        )
        fix = checked.crdbridge("migrate")
        if lossy:
            message += ". Its schema differs, so it needs converters before migrate"
            fix = lossy[0].fix or fix
        yield checked.finding(Id.STALE_STORED_VERSIONS, message, fix, version=version)
    if finishing := fixes.finishing_retirement(crd):
        message = f"{finishing.advice} the fix. Until then, only a higher release changes the CRD"
        yield checked.finding(Id.RETIREMENT_UNFINISHED, message, checked.shell.chain(*finishing.commands))


def _differing_versions(checked: CheckedCrd) -> Iterator[Finding]:
    crd = checked.crd
    for name in versions.served_or_stored(crd):
        if name == crd.storage:
            continue
        found = between(crd, name, crd.storage)
        if objects_pass(crd, crd.storage, name):
            found += between(crd, crd.storage, name)
        if not found:
            continue
        lossy = [each for each in found if crd.prunes and each.loses_data]
        places = list(dict.fromkeys(render(each.path) for each in lossy or found))
        message = (
            f"{name} and the storage version {crd.storage} differ at {first_few(places)}, "
            f"and no webhook converts between them{', so a write loses fields for good' if lossy else ''}. "
        )
        if name in versions.stored(crd):
            message += f"Objects may be stored at {name}: write converters before anything rewrites them"
            fix = f"{checked.export()} && {shlex.join(['crdbridge', 'init', f'{crd.name}.yaml'])}"
        else:
            message += f"Retire {name}, or serve converters"
            fix = checked.crdbridge("retire", name)
        severity: Severity = "error" if lossy else "warning"
        yield checked.finding(Id.VERSIONS_DIFFER, message, fix, severity, version=name, path=places[0])


def check_legacy(checked: CheckedCrd) -> Iterator[Finding]:
    if checked.crd.prunes:
        return
    preserved, version = PreservedFields(checked.crd), versions.for_reading(checked.crd)
    unread = version is None or KindReader(checked.reader, checked.crd).walk(version, preserved.add)
    message = f"preserveUnknownFields is true, which forbids a webhook and defaults. {preserved}"
    message += ", of the objects that could be read" if unread else ""
    export, apply = checked.kubectl("get", "--output=yaml"), checked.shell("crdbridge", "apply", "-")
    fix = f"{export} | crdbridge modernize - | {apply}"
    yield checked.finding(Id.PRESERVE_UNKNOWN_FIELDS, message, fix, path=min(preserved.holders, default=None))
