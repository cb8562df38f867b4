"""What a CRD's own list of versions gives away."""

import shlex
from collections.abc import Iterator

from crdbridge.catalogue import Severity
from crdbridge.doctor.case import Case
from crdbridge.findings import Finding
from crdbridge_converters.schema.differences import differences
from crdbridge_converters.schema.paths import render

_EXAMPLES = 5
_NOT_LOSSY = ("enum", "default")


def check_versions(case: Case) -> Iterator[Finding]:
    differing = list(_check_schemas(case))
    yield from differing
    # With no webhook, migrate would prune what such a version holds.
    first = [
        each.fix
        for each in differing
        if each.severity == "error" and each.version in case.crd.stored_versions
    ]
    for version in case.crd.stored_versions:
        if version != case.crd.storage:
            message = (
                f"status.storedVersions lists {version} beside the storage version {case.crd.storage}, "
                "so objects may still be stored at it and it cannot be removed"
            )
            message += ". Its schema differs, so it needs converters before migrate" if first else ""
            fix = (first and first[0]) or case.crdbridge("migrate")
            yield case.finding("stale-stored-versions", "warning", message, fix, version=version)


def _check_schemas(case: Case) -> Iterator[Finding]:
    crd = case.crd
    for name, version in () if crd.has_webhook else crd.versions.items():
        stored = name in crd.stored_versions
        if name == crd.storage or not (version.served or stored):
            continue
        found = differences(version.schema, crd.versions[crd.storage].schema)
        # Nobody writes at an unserved version, so a field that it lacks is safe.
        found = [each for each in found if version.served or each.kind != "added"]
        if not found:
            continue
        lossy = [each for each in found if crd.prunes and each.kind not in _NOT_LOSSY]
        places = list(dict.fromkeys(render(each.old.path) for each in lossy or found))
        more = f" and {len(places) - _EXAMPLES} more" if len(places) > _EXAMPLES else ""
        message = (
            f"{name} and the storage version {crd.storage} differ at {', '.join(places[:_EXAMPLES])}{more}, "
            f"and no webhook converts between them{', so a write loses fields for good' if lossy else ''}. "
        )
        if stored:
            file = f"{crd.name}.yaml"
            message += f"Objects may be stored at {name}: write converters before anything rewrites them"
            start = shlex.join(["crdbridge", "init", file])
            fix = f"{case.kubectl('get', '--output=yaml')} > {shlex.quote(file)} && {start}"
        else:
            message += f"Retire {name}, or serve converters"
            fix = case.crdbridge("retire", name)
        severity: Severity = "error" if lossy else "warning"
        yield case.finding("versions-differ", severity, message, fix, version=name, path=places[0])
