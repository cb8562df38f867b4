"""CRDs that were made through v1beta1, and still prune nothing."""

from collections.abc import Iterator

from crdbridge.doctor.case import Case
from crdbridge.doctor.listing import Kind
from crdbridge.doctor.reader import Reader
from crdbridge.findings import Finding
from crdbridge.upgrade.legacy import Unprotected
from crdbridge.upgrade.live import reading_version


def check_legacy(case: Case, reader: Reader) -> Iterator[Finding]:
    if case.crd.prunes:
        return
    unprotected, version = Unprotected(case.crd), reading_version(case.crd)
    unread = version is None or Kind(reader, case.crd).walk(version, unprotected.add)
    message = f"preserveUnknownFields is true, which forbids a webhook and defaults. {unprotected}"
    message += ", of the objects that could be read" if unread else ""
    export, apply = case.kubectl("get", "--output=yaml"), case.shell("crdbridge", "apply", "-")
    fix = f"{export} | crdbridge modernize - | {apply}"
    yield case.finding(
        "preserve-unknown-fields", "warning", message, fix, path=min(unprotected.holders, default=None)
    )
